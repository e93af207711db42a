"""Compiled inner loops. They work on flat arrays and know nothing of the rest of the package."""
