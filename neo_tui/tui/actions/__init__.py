"""What the user's actions do. Only these functions are given the whole workbench."""
