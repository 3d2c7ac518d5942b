"""Runs: an agent working on a goal in its own clone and process."""
