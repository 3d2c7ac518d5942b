"""neo: a coding-agent shell for the terminal."""
