"""Estimating a quantity and its error from a sequence of grids."""
