"""A new measure: the squared Hellinger distance from the equilibrium."""

import numpy as np

from fpsolve.quantities.functionals import Functional
from fpsolve.quantities.table import Table, at_point


class Hellinger(Functional):
    """½∫(√h − 1)² dm∞."""

    @staticmethod
    def entries(path):
        """It needs m∞, and is then finite whatever the tails are. A point mass is at distance one."""
        table = Table(len(path.solution.times))
        table.close(bool(path.no_limit), path.no_limit)
        table.close(at_point(path), "", 1.0)
        return table

    def measure(self, run, entry):
        _, log_mass, phi = run.frame
        parts = np.exp(log_mass) * np.expm1(phi[self.rows[entry]] / 2) ** 2 / 2
        return parts.sum(), parts
