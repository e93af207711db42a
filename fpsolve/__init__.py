"""A fast solver for the mean-field Fokker–Planck equation, with error bars.

Each name is imported when it is first used, so a script pays only for the parts that it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from fpsolve.runtime import forking, formats, interrupts


def _saving() -> formats.Formats:
    from fpsolve.files import saving

    return saving


formats.imported = _saving
forking.guard_forks()

if TYPE_CHECKING:
    from fpsolve.errors import AccuracyWarning as AccuracyWarning
    from fpsolve.errors import ConvergenceError as ConvergenceError
    from fpsolve.errors import FpsolveError as FpsolveError
    from fpsolve.errors import InputError as InputError
    from fpsolve.errors import NoEquilibriumError as NoEquilibriumError
    from fpsolve.files.report import write_report as write_report
    from fpsolve.files.saving import load as load
    from fpsolve.inputs.job import read_job as read_job
    from fpsolve.inputs.spreadsheet import read_csv as read_csv
    from fpsolve.learning.deep_network import DeepNetwork as DeepNetwork
    from fpsolve.learning.gan import GAN as GAN
    from fpsolve.measures.estimate import Estimate as Estimate
    from fpsolve.model.data import Samples as Samples
    from fpsolve.model.data import Tabulated as Tabulated
    from fpsolve.model.kinetic import KineticProblem as KineticProblem
    from fpsolve.model.laws import Density as Density
    from fpsolve.model.laws import Dirac as Dirac
    from fpsolve.model.laws import Gaussian as Gaussian
    from fpsolve.model.laws import Gibbs as Gibbs
    from fpsolve.model.laws import Uniform as Uniform
    from fpsolve.model.populations import Populations as Populations
    from fpsolve.model.problem import Problem as Problem
    from fpsolve.particles.sample import Sample as Sample
    from fpsolve.particles.sample import sample as sample
    from fpsolve.pde.continuation import Continuation as Continuation
    from fpsolve.pde.continuation import continuation as continuation
    from fpsolve.pde.equilibria import equilibria as equilibria
    from fpsolve.pde.equilibrium import Equilibrium as Equilibrium
    from fpsolve.pde.equilibrium import equilibrium as equilibrium
    from fpsolve.pde.exits import exit_time as exit_time
    from fpsolve.pde.flow import Flow as Flow
    from fpsolve.pde.flows import Flows as Flows
    from fpsolve.pde.joint import JointFlow as JointFlow
    from fpsolve.pde.joint import solve_joint as solve_joint
    from fpsolve.pde.snapshot import Snapshot as Snapshot
    from fpsolve.pde.solve import solve as solve
    from fpsolve.sweeps.result import Sweep as Sweep
    from fpsolve.sweeps.sweep import sweep as sweep
    from fpsolve.terms.cross import CrossInteraction as CrossInteraction
    from fpsolve.terms.cross import CrossMoment as CrossMoment
    from fpsolve.terms.energy import Bounds as Bounds
    from fpsolve.terms.energy import Energy as Energy
    from fpsolve.terms.interaction import Interaction as Interaction
    from fpsolve.terms.local import Local as Local
    from fpsolve.terms.moments import Moments as Moments
    from fpsolve.terms.network import TwoLayerNetwork as TwoLayerNetwork
    from fpsolve.terms.pair_force import PairForce as PairForce
    from fpsolve.terms.potential import Potential as Potential
    from fpsolve.theory.chaos import verify_chaos as verify_chaos
    from fpsolve.theory.conjectures import check as check
    from fpsolve.theory.conjectures import falsify as falsify
    from fpsolve.theory.constants import constants as constants
    from fpsolve.theory.coupling import Coupling as Coupling
    from fpsolve.theory.coupling import couple as couple
    from fpsolve.theory.cross_validation import cross_validate as cross_validate
    from fpsolve.theory.distance import Distance as Distance
    from fpsolve.theory.distance import distance as distance
    from fpsolve.theory.monotonicity import monotonicity as monotonicity
    from fpsolve.theory.report import Report as Report
    from fpsolve.theory.verify import verify as verify
else:
    _NAMES = {
        "errors": ["AccuracyWarning", "ConvergenceError", "FpsolveError", "InputError", "NoEquilibriumError"],
        "inputs.job": ["read_job"],
        "files.report": ["write_report"],
        "files.saving": ["load"],
        "inputs.spreadsheet": ["read_csv"],
        "sweeps.sweep": ["sweep"],
        "sweeps.result": ["Sweep"],
        "measures.estimate": ["Estimate"],
        "model.data": ["Samples", "Tabulated"],
        "terms.energy": ["Bounds", "Energy"],
        "terms.potential": ["Potential"],
        "terms.interaction": ["Interaction"],
        "terms.pair_force": ["PairForce"],
        "terms.local": ["Local"],
        "terms.moments": ["Moments"],
        "terms.cross": ["CrossInteraction", "CrossMoment"],
        "model.kinetic": ["KineticProblem"],
        "model.laws": ["Density", "Dirac", "Gaussian", "Gibbs", "Uniform"],
        "terms.network": ["TwoLayerNetwork"],
        "model.populations": ["Populations"],
        "model.problem": ["Problem"],
        "particles.sample": ["Sample", "sample"],
        "pde.continuation": ["Continuation", "continuation"],
        "pde.equilibria": ["equilibria"],
        "pde.equilibrium": ["Equilibrium", "equilibrium"],
        "pde.exits": ["exit_time"],
        "pde.flow": ["Flow"],
        "pde.flows": ["Flows"],
        "learning.gan": ["GAN"],
        "learning.deep_network": ["DeepNetwork"],
        "pde.joint": ["JointFlow", "solve_joint"],
        "pde.snapshot": ["Snapshot"],
        "pde.solve": ["solve"],
        "theory.chaos": ["verify_chaos"],
        "theory.constants": ["constants"],
        "theory.conjectures": ["check", "falsify"],
        "theory.coupling": ["Coupling", "couple"],
        "theory.cross_validation": ["cross_validate"],
        "theory.distance": ["Distance", "distance"],
        "theory.monotonicity": ["monotonicity"],
        "theory.report": ["Report"],
        "theory.verify": ["verify"],
    }
    _HOMES = {name: f"{__name__}.{module}" for module, names in _NAMES.items() for name in names}
    __all__ = sorted(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with interrupts.uninterrupted():
            globals()[name] = getattr(import_module(_HOMES[name]), name)
        return globals()[name]

    def __dir__():
        return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})
