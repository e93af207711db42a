"""Format 1: each kind of result as a dataset, and back. docs/saving.md lists the names, which must never change."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from xarray import Dataset

from fpsolve.errors import FpsolveError, InputError
from fpsolve.files import reloaded
from fpsolve.files.origins import attributes_of, origin_in
from fpsolve.files.variables import (
    Variables,
    bulk_variables,
    estimate_in,
    estimate_variables,
    grid_in,
    grid_variables,
    listed_in,
    listed_variables,
    part_in,
    text,
    with_parts,
)
from fpsolve.inputs.builder import build
from fpsolve.inputs.description import describe
from fpsolve.measures.estimate import Estimate
from fpsolve.measures.table import Math
from fpsolve.output.result import Presentable, origin_of, with_origin
from fpsolve.particles.sample import Sample
from fpsolve.pde.continuation import Branch, Continuation, references_of
from fpsolve.pde.equilibrium import Equilibrium, bulk_of
from fpsolve.pde.flow import Flow, trajectory_of
from fpsolve.pde.joint import JointFlow
from fpsolve.pde.result import kind_of, solved_equation
from fpsolve.pde.snapshot import Snapshot
from fpsolve.runtime.version import version
from fpsolve.space.grid import Grid, axis_names
from fpsolve.sweeps.names import with_given_names, with_netcdf_names
from fpsolve.sweeps.result import Sweep
from fpsolve.terms.tables import OPAQUE
from fpsolve.theory.conjectures import Falsification
from fpsolve.theory.constants import CONSTANTS, Constants
from fpsolve.theory.coupling import Coupling
from fpsolve.theory.cross_validation import Comparison, CrossValidation, CrossValidations
from fpsolve.theory.distance import Distance
from fpsolve.theory.monotonicity import Monotonicity
from fpsolve.theory.report import Check, Claim, Report

FORMAT = 1
COUPLED = {
    "squared_distance": "mean of |X - Xbar|^2 over the particles",
    "coarse_squared_distance": "the same from steps twice as long",
    "action": "Girsanov's action for each particle",
}
BIASES = ("step_bias", "size_bias", "limit")


def to_dataset(result: Presentable) -> Dataset:
    name = next((name for name, layout in LAYOUTS.items() if isinstance(result, layout.kind)), None)
    if name is None:
        raise InputError(f"a {type(result).__name__} has no file format; save the results that it holds")
    data = LAYOUTS[name].write(result)
    heading = {"fpsolve_format": FORMAT, "fpsolve_version": version(), "result": name}
    data.attrs = heading | attributes_of(origin_of(result)) | data.attrs
    return data


def from_dataset(data: Dataset) -> Any:
    return with_origin(LAYOUTS[data.attrs["result"]].read(data), origin_in(data.attrs))


def _densities(result: Flow | Equilibrium | Snapshot, kinetic: bool, *leading: str) -> Variables:
    names = axis_names(result.grid.dimension, kinetic)
    return grid_variables(result.grid, names) | {
        "density": ((*leading, *names), result.density.copy(), {"long_name": "density"}),
        "density_error": ((*leading, *names), result.density_error.copy(), {"long_name": "error bound"}),
    }


def _loses_mass(flow: Flow) -> bool:
    return flow.has_survival if isinstance(flow, reloaded.ReloadedFlow) else not solved_equation(flow).conserves_mass


def _write_flow(flow: Flow) -> Dataset:
    p = np.union1d(flow.p, list(trajectory_of(flow).known_norms))
    variables = {
        "time": flow.times.copy(),
        "p": p,
        "listed_p": flow.p.copy(),
        **_densities(flow, kind_of(flow) == "kinetic", "time"),
        "mass": ("time", flow.mass),
        "mass_defect": flow.mass_defect,
        **estimate_variables("log_norm", ("time", "p"), flow.log_norm(p), "log of the Lp norm of m_t / m_inf"),
        **estimate_variables("norm", ("time", "p"), flow.norm(p), "Lp norm of m_t / m_inf"),
    }
    if _loses_mass(flow):
        variables |= estimate_variables("survival", "time", flow.survival(), "mass that is left")
        variables |= estimate_variables("outflow", ("time", "axis", "end"), flow.outflow(), "rate of loss at each wall")
    attributes = {
        "summary": repr(flow),
        "dynamics": kind_of(flow),
        "no_equilibrium": trajectory_of(flow).no_limit,
        "shortfall": "\n".join(dict.fromkeys(filter(None, trajectory_of(flow).causes))),
    }
    return Dataset(variables, attrs=attributes)


def _write_equilibrium(state: Equilibrium) -> Dataset:
    if isinstance(state, reloaded.ReloadedEquilibrium):
        return reloaded.stored_dataset(state)
    mean, spread = Estimate(bulk_of(state).value[0], bulk_of(state).error[0])
    variables = _densities(state, kind_of(state) == "kinetic") | bulk_variables(mean, spread)
    with suppress(FpsolveError):  # not every problem has one
        variables |= estimate_variables("free_energy", (), state.free_energy(), "free energy")
    if not solved_equation(state).conserves_mass:
        variables |= estimate_variables("loss_rate", (), state.loss_rate(), "rate at which the mass decays")
    if solved_equation(state).has_free_energy or "stable" in vars(state):  # otherwise it takes a slow spectrum
        with suppress(FpsolveError):
            variables["stable"] = bool(state.stable)
    return Dataset(variables, attrs={"summary": repr(state)})


def _write_snapshot(snapshot: Snapshot) -> Dataset:
    law = {OPAQUE: snapshot.law} if isinstance(snapshot.law, str) else describe(snapshot.law)
    attributes = {"law": json.dumps(law, ensure_ascii=False), "label": str(snapshot.label), "letters": snapshot.letters}
    return Dataset(_densities(snapshot, snapshot.letters == "xv"), attrs=attributes)


def _read_snapshot(data: Dataset) -> Snapshot:
    try:
        law = build(json.loads(data.attrs["law"]))
    except InputError as error:
        law = str(error)
    densities = data["density"].values, data["density_error"].values
    return Snapshot(law, data.attrs["label"], grid_in(data), *densities, data.attrs["letters"])


def _write_sample(sample: Sample) -> Dataset:
    positions = (("time", "replica", "particle", "axis"), sample.positions.view())
    positions[1].setflags(write=False)  # they may be too many to copy
    facts = {"dt": sample.dt, "kinetic": sample.kinetic, "periodic": sample.periodic, "order": sample.order}
    data = Dataset({"time": sample.times.copy(), "positions": positions, **facts})
    if sample.log_masses is not None:
        data["log_mass"] = ("time", "replica"), sample.log_masses.copy()
        data.update(estimate_variables("survival", "time", sample.survival(), "mass that remains"))
    return data


def _read_sample(data: Dataset) -> Sample:
    dt, kinetic, periodic = (data[name].item() for name in ("dt", "kinetic", "periodic"))
    order = data["order"].item() if "order" in data else 1 + kinetic  # the default, where a file does not say
    log_masses = data["log_mass"].values if "log_mass" in data else None
    return Sample(data["time"].values, data["positions"].values, dt, kinetic, periodic, order, log_masses)


def _write_coupling(run: Coupling) -> Dataset:
    dimensions, arrays = ("time", "replica", "particles"), (run.squares, run.rough_squares, run.actions)
    variables: Variables = {
        name: (dimensions, array.copy(), {"long_name": meaning})
        for (name, meaning), array in zip(COUPLED.items(), arrays, strict=True)
    }
    variables["centre"] = ((*dimensions, "system", "axis"), run.centres.copy())
    return Dataset(variables, {"time": run.times, "particles": run.particles, "system": ["particles", "mean field"]})


def _read_coupling(data: Dataset) -> Coupling:
    return Coupling(*(data[name].values for name in ("time", "particles", *COUPLED, "centre")))


def _write_distance(distance: Distance) -> Dataset:
    variables = estimate_variables("wasserstein", "time", distance.wasserstein, "Wasserstein distance")
    variables |= estimate_variables("rate", (), distance.rate, "fitted rate of decay")
    return Dataset(variables | {"time": distance.times, "order": distance.order})


def _read_distance(data: Dataset) -> Distance:
    return Distance(data["time"].values, int(data["order"]), estimate_in(data, "wasserstein"))


class _State(NamedTuple):
    """All that a branch needs of an equilibrium."""

    grid: Grid
    mass: Any


def _write_continuation(found: Continuation) -> Dataset:
    points = [(k, *row) for k, b in enumerate(found.branches) for row in zip(b.parameter, b.stable, strict=True)]
    references = [reference for branch in found.branches for reference in references_of(branch)]
    variables = listed_variables("critical", "change", found.critical, "value at which stability changes")
    variables |= listed_variables("coexistence", "exchange", found.coexistence, "value at which two states coexist")
    variables["interval"] = ("end", list(found.interval))
    for k, (name, kind) in enumerate([("branch", np.int64), ("parameter", np.float64), ("stable", np.bool_)]):
        variables[name] = ("point", np.array([point[k] for point in points], dtype=kind))
    if temperatures := [branch.temperature for branch in found.branches if branch.temperature is not None]:
        variables["temperature"] = ("point", np.concatenate(temperatures))
    if references:
        cells = [f"cell_{name}" for name in axis_names(references[0].grid.dimension)]
        variables["box"] = (("point", "axis", "end"), [reference.grid.box for reference in references])
        variables["period"] = (("point", "axis"), [reference.grid.periods for reference in references])
        variables["cell_mass"] = (
            ("point", *cells),
            [reference.mass.reshape(reference.grid.shape) for reference in references],
        )
    return Dataset(variables)


def _read_continuation(data: Dataset) -> Continuation:
    branches = []
    for k in np.unique(data["branch"]):
        one = data.isel(point=data["branch"].values == k)
        rows = zip(one["box"].values, one["period"].values.tolist(), one["cell_mass"].values, strict=True)
        states: Any = [_State(Grid(box, mass.shape, periods), mass.ravel()) for box, periods, mass in rows]
        temperature = one["temperature"].values if "temperature" in one else None
        branches.append(Branch(one["parameter"].values, one["stable"].values, states, temperature))
    unsaved = Estimate(np.nan, np.nan, "the file does not say whether states coexist; run continuation again")
    coexistence = listed_in(data, "coexistence") if "coexistence" in data else [unsaved]
    return Continuation(tuple(data["interval"].values.tolist()), branches, listed_in(data, "critical"), coexistence)


def _write_joint(joint: JointFlow) -> Dataset:
    variables: Variables = {"time": joint.times, "particles": joint.particles}
    for name, meaning in [("entropy", "m_inf"), ("chaos_entropy", "m_t")]:
        entropy = getattr(joint, name)()
        variables |= estimate_variables(name, "time", entropy, f"entropy relative to the product of {meaning}")
    return _holding(Dataset(variables), flow=joint.flow, mean_field=joint.mean_field)


def _read_joint(data: Dataset) -> JointFlow:
    joint = JointFlow(int(data["particles"]), _held(data, "flow"), _held(data, "mean_field"))
    vars(joint).update(_entropy=estimate_in(data, "entropy"), _chaos_entropy=estimate_in(data, "chaos_entropy"))
    return joint


def _write_cross_validation(found: CrossValidation) -> Dataset:
    rows = found.comparisons
    variables = {name: ("comparison", [getattr(row, name) for row in rows]) for name in ("time", *BIASES, "agrees")}
    variables["function"] = text("comparison", [row.function for row in rows])
    variables |= listed_variables("grid_mean", "comparison", [row.grid for row in rows], "mean on the grid")
    variables |= listed_variables("particle_mean", "comparison", [row.particles for row in rows], "mean of particles")
    return _holding(Dataset(variables), flow=found.flow, sample=found.sample)


def _read_cross_validation(data: Dataset) -> CrossValidation:
    times, functions, *biases = (data[name].values.tolist() for name in ("time", "function", *BIASES))
    rows = zip(times, functions, listed_in(data, "grid_mean"), listed_in(data, "particle_mean"), *biases, strict=True)
    return CrossValidation(tuple(map(Comparison._make, rows)), _held(data, "flow"), _held(data, "sample"))


def _write_cross_validations(found: CrossValidations) -> Dataset:
    data = Dataset({"agrees": ("population", [one.agrees for one in found])})
    return _holding(data, **{f"population{k}": one for k, one in enumerate(found)})


def _read_cross_validations(data: Dataset) -> CrossValidations:
    return CrossValidations(_held(data, f"population{k}") for k in range(data.sizes["population"]))


def _check_variables(checks: list[Check]) -> Variables:
    """Lay out three tables: the checks, their claims, and the points of those."""
    claims = [claim for check in checks for claim in check.claims]
    variables: Variables = {"check": text("check", [check.name for check in checks])}
    for name in ("source", "obstacle", "verdict"):
        variables[name] = text("check", [getattr(check, name) for check in checks])
    for name in ("label", "relation", "along"):
        variables[name] = text("claim", [getattr(claim, name) for claim in claims])
    variables["label_tex"] = text("claim", [getattr(claim.label, "tex", "") for claim in claims])
    variables["applicable"] = ("check", np.array([check.applicable for check in checks], dtype=bool))
    variables["critical_rho"] = ("check", np.array([check.critical_rho for check in checks], dtype=float))
    variables["ceiling"] = ("claim", np.array([claim.ceiling for claim in claims], dtype=float))
    variables["claim_check"] = ("claim", np.arange(len(checks)).repeat([len(check.claims) for check in checks]))
    variables["point_claim"] = ("point", np.arange(len(claims)).repeat([len(claim.at) for claim in claims]))
    variables["at"] = ("point", np.concatenate([np.empty(0), *(claim.at for claim in claims)]))
    for side in ("measured", "bound"):
        points = [point for claim in claims for point in _spread(getattr(claim, side), len(claim.at))]
        variables |= listed_variables(side, "point", points, side)
    return variables


def _spread(side: Estimate, count: int) -> Estimate:
    return Estimate(np.broadcast_to(side.value, count), side.error, side.reasons, side.statistical)


def _checks_in(data: Dataset) -> list[Check]:
    claims: list[list[Claim]] = [[] for _ in range(data.sizes["check"])]
    sides = {side: estimate_in(data, side) for side in ("measured", "bound")}
    if "critical_rho" not in data:  # the first files of this format have neither
        data = data.assign(critical_rho=("check", np.full(len(claims), np.nan)))
        data = data.assign(ceiling=("claim", np.full(data.sizes["claim"], np.inf)))
    rows = _rows(data, "claim_check", "label", "relation", "along", "ceiling")
    for k, (owner, label, relation, along, ceiling) in enumerate(rows):
        if "label_tex" in data and (tex := str(data["label_tex"].values[k])):
            label = Math(label, tex)
        own = data["point_claim"].values == k
        measured, bound = (
            Estimate(e.value[own], e.error[own], e.reasons[own], bool(data[f"{side}_statistical"].values[own].any()))
            for side, e in sides.items()
        )
        claims[owner].append(Claim(label, data["at"].values[own], measured, relation, bound, along, ceiling))
    rows = _rows(data, "check", "source", "obstacle", "applicable", "critical_rho")
    return [Check(name, source, own, *rest) for own, (name, source, *rest) in zip(claims, rows, strict=True)]


def _write_report(report: Report) -> Dataset:
    variables = _check_variables(list(report.checks))
    variables |= listed_variables("rate", "rate_name", list(report.rates.values()), "rate of decay")
    variables |= {"rate_name": text("rate_name", list(report.rates)), "notes": text("note", report.notes)}
    return Dataset(variables, attrs={"constants": json.dumps(dict(report.constants), default=np.generic.item)})


def _read_report(data: Dataset) -> Report:
    rates = dict(zip(data["rate_name"].values.tolist(), listed_in(data, "rate"), strict=True))
    return Report(_checks_in(data), json.loads(data.attrs["constants"]), rates, data["notes"].values.tolist())


def _write_falsification(found: Falsification) -> Dataset:
    variables: Variables = {
        "parameter": text("parameter", list(found.point)),
        "hardest": ("parameter", list(found.point.values())),
        "tried": (("parameter", "trial"), np.array(list(found.tried.values()))),
        "margin": ("trial", found.margins.copy()),
        "verdict": text("trial", found.verdicts),
    }
    return _holding(Dataset(variables), check=found.check)


def _read_falsification(data: Dataset) -> Falsification:
    tried = dict(zip(data["parameter"].values.tolist(), data["tried"].values, strict=True))
    point, verdicts = dict(_rows(data, "parameter", "hardest")), data["verdict"].values.tolist()
    return Falsification(point, _held(data, "check"), tried, data["margin"].values, verdicts)


def _write_constants(found: Constants) -> Dataset:
    known = {name: value for name in CONSTANTS if (value := getattr(found, name)) is not None}
    return Dataset(known | {"source": text("constant", list(found.sources.values())), "constant": list(found.sources)})


def _read_constants(data: Dataset) -> Constants:
    known: dict[str, Any] = {name: data[name].item() if name in data else None for name in CONSTANTS}
    return Constants(**known, sources=dict(_rows(data, "constant", "source")))


def _write_monotonicity(found: Monotonicity) -> Dataset:
    variables = grid_variables(found.grid, axis_names(found.grid.dimension)) | {"least": found.least}
    return Dataset(variables | ({} if found.holds is None else {"holds": found.holds}), attrs={"reason": found.reason})


def _read_monotonicity(data: Dataset) -> Monotonicity:
    holds = bool(data["holds"]) if "holds" in data else None
    return Monotonicity(holds, float(data["least"]), data.attrs["reason"], grid_in(data))


def _rows(data: Dataset, *names: str) -> list[Any]:
    return list(zip(*(data[name].values.tolist() for name in names), strict=True))


def _holding(data: Dataset, **results: Presentable) -> Dataset:
    return with_parts(data, {name: to_dataset(result) for name, result in results.items()})


def _held(data: Dataset, name: str) -> Any:
    return from_dataset(part_in(data, name))


class Layout(NamedTuple):
    kind: type[Presentable]
    write: Callable[[Any], Dataset]
    read: Callable[[Dataset], Presentable]


LAYOUTS = {
    "flow": Layout(Flow, _write_flow, reloaded.ReloadedFlow),
    "equilibrium": Layout(Equilibrium, _write_equilibrium, reloaded.ReloadedEquilibrium),
    "snapshot": Layout(Snapshot, _write_snapshot, _read_snapshot),
    "sample": Layout(Sample, _write_sample, _read_sample),
    "coupling": Layout(Coupling, _write_coupling, _read_coupling),
    "distance": Layout(Distance, _write_distance, _read_distance),
    "continuation": Layout(Continuation, _write_continuation, _read_continuation),
    "joint_flow": Layout(JointFlow, _write_joint, _read_joint),
    "cross_validation": Layout(CrossValidation, _write_cross_validation, _read_cross_validation),
    "cross_validations": Layout(CrossValidations, _write_cross_validations, _read_cross_validations),
    "check": Layout(Check, lambda check: Dataset(_check_variables([check])), lambda data: _checks_in(data)[0]),
    "report": Layout(Report, _write_report, _read_report),
    "falsification": Layout(Falsification, _write_falsification, _read_falsification),
    "constants": Layout(Constants, _write_constants, _read_constants),
    "monotonicity": Layout(Monotonicity, _write_monotonicity, _read_monotonicity),
    "sweep": Layout(Sweep, lambda sweep: with_netcdf_names(sweep.dataset), lambda d: Sweep(with_given_names(d))),
}
