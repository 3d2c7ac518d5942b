"""The checklist: the one visible list of steps."""
