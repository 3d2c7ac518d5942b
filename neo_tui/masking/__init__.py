"""Detect secrets in text and files, and replace them with masks."""
