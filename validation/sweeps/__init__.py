"""The speed of sweeps."""
