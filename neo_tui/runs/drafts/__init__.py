"""The review of a pull request while it is the person's to edit, and not yet on GitHub."""
