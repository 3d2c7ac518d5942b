"""The tools that the model calls. They reach files and processes only through a Workspace."""
