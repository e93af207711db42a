"""The terms of an energy, one file for each kind."""
