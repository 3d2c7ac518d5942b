"""A saved conversation with a model, and the code that connects it to the agent loop."""
