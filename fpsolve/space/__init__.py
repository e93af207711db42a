"""Domains and grids, and functions on them: sharp features, quadrature, interpolation and convolution."""
