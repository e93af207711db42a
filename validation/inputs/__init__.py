"""The readers on damaged input."""
