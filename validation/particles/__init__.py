"""The speed and the statistics of particles."""
