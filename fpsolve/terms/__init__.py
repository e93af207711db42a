"""The terms of an energy, one file for each kind. Importing a kind makes its key known to problem files."""

from fpsolve.terms import cross, interaction, local, moments, network, potential

__all__ = ["cross", "interaction", "local", "moments", "network", "potential"]
