"""Patches to Textual and uses of its private parts, which must be checked at each upgrade."""
