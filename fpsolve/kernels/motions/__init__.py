"""Rates φ′ that are more than the fluxes under a potential mean field. Each is compiled into the steps on first use."""
