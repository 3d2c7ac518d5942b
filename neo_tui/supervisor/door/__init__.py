"""The handoff door: how other programs on this machine leave word for neo."""
