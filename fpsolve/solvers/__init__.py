"""Solving one equation on grid after grid."""
