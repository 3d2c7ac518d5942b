"""Roles, which users call agents: a prompt, a model, tools and a kind of result."""
