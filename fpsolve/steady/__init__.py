"""Steady states on one grid: fixed points, attractors and modes."""
