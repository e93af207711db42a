"""Saved results, reports, and what `fpsolve run` writes."""
