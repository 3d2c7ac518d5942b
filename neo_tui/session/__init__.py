"""One saved conversation with a model, and the one place where the loop is wired."""
