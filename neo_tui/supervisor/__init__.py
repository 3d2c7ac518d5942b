"""The daemon, and the duties that it hosts."""
