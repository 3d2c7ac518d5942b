"""Text turned into styled, wrapped lines, with no widget in it."""
