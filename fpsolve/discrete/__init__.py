"""A problem on one grid: its energy, its start, a reference density, and the run that results."""
