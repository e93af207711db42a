"""Other ways to solve the stored flows, each tuned to be as fast as we could make it.

A peer is called as `peer(case, **setting)` and returns log ||h_t||_p with shape (times, p). It builds its
grid, equilibrium, flow and norms inside the call, and keeps only parsed formulas and compiled stencils.
None estimates its own error. This file imports nothing, so that the benchmark can limit threads first.
"""

# What a user would pick, on the whole box.
ORDINARY = ("fipy", "py_pde", "scipy_euler", "scipy_ivp")
# Scripts fitted to each problem.
SPECIALIST = ("scipy_richardson", "spectral")
