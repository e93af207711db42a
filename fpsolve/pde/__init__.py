"""The public entries of the grid solver, and their results."""
