"""Examples 1 and 3: the regularised Coulomb gas in three dimensions, in the trap |x|^2/2."""

import math

import numpy as np

import fpsolve as fp
from validation.cases import Array
from validation.paper.table import Row, show

START = fp.Gaussian([0.5, 0, 0], 1)


def gas(r0: float = 1.0, trap: float = 1.0) -> fp.Problem:
    energy = fp.Potential("trap*r^2/2", trap=trap) + fp.Interaction("atan(r/r0)/(2*pi^2*r)", r0=r0)
    return fp.Problem(energy, dimension=3)


def papers_rho(r0: float = 1.0, trap: float = 1.0) -> float:
    return trap / 2 * math.exp(-1 / (2 * math.pi**2 * r0))


def radial_density(radii: Array, r0: float = 1.0) -> Array:
    """Return the equilibrium at positive radii, by iterating the Gibbs map on Gauss-Legendre shells.

    The mean of W over a shell of radius s, seen from r, is (G(r + s) - G(r - s)) / 2rs, where G'(u) = u W(u).
    """

    def primitive(u: Array) -> Array:
        return np.asarray((u * np.arctan(u / r0) - r0 / 2 * np.log1p((u / r0) ** 2)) / (2 * np.pi**2))

    def gibbs(r: Array, masses: Array) -> Array:
        shells = (primitive(r[:, None] + s) - primitive(r[:, None] - s)) / (2 * r[:, None] * s)
        return np.asarray(np.exp(-(r**2) / 2 - shells @ masses))

    nodes, weights = np.polynomial.legendre.leggauss(120)
    s = 5 * (nodes + 1)
    volumes, masses = 4 * np.pi * s**2 * 5 * weights, np.zeros_like(s)
    for _ in range(50):
        masses = volumes * gibbs(s, masses)
        masses /= masses.sum()
    return np.asarray(gibbs(radii, masses) / (volumes @ gibbs(s, masses)))


def rows() -> list[Row]:
    rest = fp.equilibrium(gas(), rtol=1e-5)
    r = np.linspace(0, 10, 401)[1:]
    masses = 4 * np.pi * r**2 * radial_density(r) * r[0]
    middle = np.array(rest.grid.shape) // 2
    cells = tuple(k + np.arange(0, middle.min() // 3, 2) for k in middle)
    radii = np.sqrt(sum(x[k] ** 2 for x, k in zip(rest.grid.axes, cells, strict=True)) + 1e-12)
    density = fp.Estimate(rest.density[cells], rest.density_error[cells])
    return [
        Row("E r^2 and E r^4 at equilibrium", rest.expect(["r^2", "r^4"]), [masses @ r**2, masses @ r**4]),
        Row(f"the density at r = {radii.round(2)}", density, radial_density(radii)),
    ]


if __name__ == "__main__":
    print(fp.constants(gas()), f"The paper's rho is {papers_rho():.6g}.", sep="\n")
    show(rows())
    print(fp.verify(gas(), START))
