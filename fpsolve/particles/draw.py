"""Independent draws from an initial law, cut to the domain or wrapped around it."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.model.laws import Dirac, Frozen, Gaussian, Law, Pixels, Uniform
from fpsolve.particles.envelopes import Envelope, envelope_of, log_density, walls
from fpsolve.space.grid import Domain

Draw = Callable[[Generator, int], Array]  # returns points of shape (d, count)

PILOT = 1 << 17  # proposals that measure the bound of the rejection step
LEAST_ACCEPTANCE = 1e-3
TRIAL_DRAWS, DIRECT_ACCEPTANCE = 4096, 0.02  # a law's own generator serves if this share of its draws is in the domain
SURPLUS, SPARE = 1.1, 16  # relative and absolute: drawn beyond the expected need, so that one batch mostly does


@np.errstate(all="ignore")
def drawer(law: Law, domain: Domain) -> Draw:
    """Return a function that draws from the law. It is prepared once, and can be sent to other processes.

    A law with a generator for its density uses that. Any other is drawn by rejection: a proposal x from the
    envelope q is kept with probability m₀(x) / (M q(x)), where M is the largest m₀/q of a pilot.
    """
    if isinstance(law, Dirac | Uniform):
        box = law.support(domain) if isinstance(law, Uniform) else law.extent(domain, 0.0).box
        return partial(_uniform, box, domain)
    if isinstance(law, Frozen):
        law.require_within_period(domain)
    rng = np.random.default_rng(0)  # the preparation is the same for every seed
    if isinstance(law, Gaussian | Pixels) or (isinstance(law, Frozen) and not _wraps(law)):
        attempt = partial(_cut, law, domain)
        if (acceptance := attempt(rng, TRIAL_DRAWS).shape[1] / TRIAL_DRAWS) > DIRECT_ACCEPTANCE:
            return partial(_repeat, attempt, acceptance)
    envelope = envelope_of(law, domain, rng)
    x, log_proposal = envelope.propose(rng, PILOT)
    inside = _within(domain, x)
    if (undefined := np.isnan(law.log_density(domain, *inside))).any():
        point = inside[:, undefined.argmax()].tolist()
        raise InputError(f"the start {law!r} is not finite at {point}; make it finite there")
    log_ratio = log_density(law, domain, x) - log_proposal
    acceptance = float(np.exp(log_ratio - log_ratio.max()).mean())
    if not acceptance > LEAST_ACCEPTANCE:
        raise InputError(f"the start {law!r} is too irregular to draw from without bias; use a smoother one")
    return partial(_repeat, partial(_reject, law, domain, envelope, log_ratio.max()), acceptance)


def _wraps(law: Frozen) -> bool:
    """Return whether the generator may wrap its draws round a circle, where the density need not be.

    The grid takes the density. SciPy's common `rvs` follows it, but the circular families put their own in its
    place, which moves each draw into (−π, π) or (0, 2π) whatever the place and scale.
    """
    from scipy.stats import rv_continuous

    within_a_turn = abs(law.hint()).max() <= 2 * np.pi
    family = getattr(law.law, "dist", law.law)
    return bool(within_a_turn and isinstance(family, rv_continuous) and type(family).rvs is not rv_continuous.rvs)


def _uniform(box: Array, domain: Domain, rng: Generator, count: int) -> Array:
    return domain.wrapped(rng.uniform(box[:, :1], box[:, 1:], (len(box), count)))


def _cut(law: Gaussian | Frozen | Pixels, domain: Domain, rng: Generator, count: int) -> Array:
    """Draw on the whole space, and return the points that fall in the domain."""
    if isinstance(law, Frozen):
        x = np.reshape(law.law.rvs(size=count, random_state=rng), (count, -1)).T.astype(np.float64)
    elif isinstance(law, Pixels):
        shape, shares = law.values.shape, law.values.ravel() / law.values.max()
        cells = np.unravel_index(rng.choice(len(shares), count, p=shares / shares.sum()), shape)
        x = domain.wrapped(np.array([rng.uniform(e[k], e[k + 1]) for e, k in zip(law.edges, cells, strict=True)]))
    else:
        x = domain.wrapped(law.mean[:, None] + law.factor @ rng.standard_normal((domain.dimension, count)))
    return _within(domain, x)


def _within(domain: Domain, x: Array) -> Array:
    ends = walls(domain)
    return x.compress(((ends[:, :1] <= x) & (x <= ends[:, 1:])).all(axis=0), axis=1)


def _reject(law: Law, domain: Domain, envelope: Envelope, bound: float, rng: Generator, count: int) -> Array:
    x, log_proposal = envelope.propose(rng, count)
    shortfall = bound + log_proposal - log_density(law, domain, x)
    return x.compress(rng.standard_exponential(count) > shortfall, axis=1)


@np.errstate(all="ignore")
def _repeat(attempt: Draw, acceptance: float, rng: Generator, count: int) -> Array:
    """Repeat an attempt that keeps only some of its points, until there are enough."""
    batches, missing = [], count
    while missing > 0:
        batches.append(attempt(rng, min(int(SURPLUS * missing / acceptance) + SPARE, PILOT)))
        missing -= batches[-1].shape[1]
    return np.ascontiguousarray(np.hstack(batches)[:, :count])
