"""Record what each tool call does to the workspace's files, and take it back."""
