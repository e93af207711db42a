"""Closed forms, reference solutions and benchmarks. Run a script as `python -m validation.NAME`."""
