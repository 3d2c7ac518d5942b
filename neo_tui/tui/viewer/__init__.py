"""The viewer of files and diffs, with findings and comments at their lines."""
