"""The logic of reviewing changes, findings and comments, without any widgets."""
