"""Record what each tool call does to the workspace's files, and undo it."""
