"""A fast solver for the mean-field Fokker–Planck equation, with error bars."""

from fpsolve.errors import AccuracyWarning, ConvergenceError, FpsolveError, InputError, NoEquilibriumError
from fpsolve.files.job import read_job
from fpsolve.files.report import write_report
from fpsolve.files.saving import load
from fpsolve.files.spreadsheet import read_csv
from fpsolve.files.sweep import sweep
from fpsolve.files.swept import Sweep
from fpsolve.measures.estimate import Estimate
from fpsolve.model.data import Samples, Tabulated
from fpsolve.model.energies import Bounds, Energy, Interaction, Moments, Potential
from fpsolve.model.kinetic import KineticProblem
from fpsolve.model.laws import Density, Dirac, Gaussian, Gibbs, Uniform
from fpsolve.model.network import TwoLayerNetwork
from fpsolve.model.populations import CrossInteraction, CrossMoment, Populations
from fpsolve.model.problem import Problem
from fpsolve.particles.sample import Sample, sample
from fpsolve.pde.continuation import Continuation, continuation
from fpsolve.pde.equilibria import equilibria
from fpsolve.pde.equilibrium import Equilibrium, equilibrium
from fpsolve.pde.flow import Flow
from fpsolve.pde.joint import JointFlow, solve_joint
from fpsolve.pde.solve import solve
from fpsolve.theory.chaos import verify_chaos
from fpsolve.theory.constants import constants
from fpsolve.theory.coupling import Coupling, couple
from fpsolve.theory.cross_validation import cross_validate
from fpsolve.theory.distance import Distance, distance
from fpsolve.theory.monotonicity import monotonicity
from fpsolve.theory.report import Report
from fpsolve.theory.verify import verify

__all__ = [
    "AccuracyWarning",
    "Bounds",
    "Continuation",
    "ConvergenceError",
    "Coupling",
    "CrossInteraction",
    "CrossMoment",
    "Density",
    "Dirac",
    "Distance",
    "Energy",
    "Equilibrium",
    "Estimate",
    "Flow",
    "FpsolveError",
    "Gaussian",
    "Gibbs",
    "InputError",
    "Interaction",
    "JointFlow",
    "KineticProblem",
    "Moments",
    "NoEquilibriumError",
    "Populations",
    "Potential",
    "Problem",
    "Report",
    "Sample",
    "Samples",
    "Sweep",
    "Tabulated",
    "TwoLayerNetwork",
    "Uniform",
    "constants",
    "continuation",
    "couple",
    "cross_validate",
    "distance",
    "equilibria",
    "equilibrium",
    "load",
    "monotonicity",
    "read_csv",
    "read_job",
    "sample",
    "solve",
    "solve_joint",
    "sweep",
    "verify",
    "verify_chaos",
    "write_report",
]
