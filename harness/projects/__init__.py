"""Small real projects, the registries that they install from, and a person who works on them."""
