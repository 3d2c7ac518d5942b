"""Paths, settings and their layers, and the errors that users can cause."""
