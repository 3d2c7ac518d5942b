"""Parse shell commands and work out what they read, run and destroy."""
