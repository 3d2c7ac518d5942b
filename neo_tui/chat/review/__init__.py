"""Reading changes, findings and comments together, with no screen in it."""
