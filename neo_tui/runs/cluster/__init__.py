"""Runs whose files and commands are on a node of a Ray cluster. Only this package imports Ray."""
