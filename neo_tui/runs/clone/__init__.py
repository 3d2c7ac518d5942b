"""The git side of a run: its start point, its clone, and the syncing and merging of its commits."""
