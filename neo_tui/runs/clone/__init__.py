"""All the git of a run: where it starts, its clone, and how its work comes home."""
