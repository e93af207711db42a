"""Figures, displays, progress bars and output folders."""
