"""The live view of a supervisor."""
