"""Send the journal's entries to other programs."""
