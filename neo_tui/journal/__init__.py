"""The append-only log of what happened and what it cost."""
