"""Pipelines: runs and commands with dependencies, advanced by plain code."""
