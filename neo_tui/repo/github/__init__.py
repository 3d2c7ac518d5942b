"""GitHub, through the user's `gh`. Every call blocks, and all text that comes back is untrusted."""
