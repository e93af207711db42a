"""Estimates and their tables."""
