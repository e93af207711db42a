"""The diffusion, the mobility and the growth as users state them."""

import numpy as np
import pytest

import fpsolve as fp
from fpsolve.inputs.builder import build
from fpsolve.inputs.description import describe
from fpsolve.model.snapshot import traced

WELL = fp.Potential("r^2/2")

REFUSED = {
    "no convention": ({"diffusion": "1 + x^2"}, 'ito".*stratonovich".*fick"'),
    "an unknown convention": ({"diffusion": "1 + x^2", "convention": "hanggi"}, "no convention 'hanggi'"),
    "negative": ({"diffusion": "x", "convention": "ito"}, "diffusion is negative at"),
    "negative on an axis": ({"diffusion": [1, -1e-20]}, "diffusion is negative"),
    "indefinite": ({"diffusion": [[1, 2], [2, 1]]}, "negative in some direction"),
    "not symmetric": ({"diffusion": [[1, 0.1], [0, 1]]}, "not symmetric"),
    "not square": ({"diffusion": [[1, 0], [0]]}, "square matrix"),
    "zero": ({"diffusion": [[0, 0], [0, 0]]}, "positive"),
    "too few axes": ({"diffusion": [1, 1], "dimension": 3}, "dimensions disagree"),
    "two tensors": ({"diffusion": [1, 2], "mobility": 2}, "one number for all axes"),
    "a mobility in time": ({"mobility": "1 + t"}, "not on t"),
    "a negative mobility": ({"mobility": "1 - x^2"}, "mobility is negative"),
    "not periodic": ({"growth": "x", "box": (-1, 1), "boundary": "periodic"}, "growth is not periodic"),
}


@pytest.mark.parametrize(("arguments", "cause"), REFUSED.values(), ids=REFUSED)
def test_bad_coefficients_are_refused_with_their_cause(arguments, cause):
    with pytest.raises(fp.InputError, match=cause):
        fp.Problem(WELL, **arguments)


@pytest.mark.parametrize("D", [[0.5, 0.5], 0.5 * np.eye(2), ["1/2", 0.5]], ids=repr)
def test_an_isotropic_diffusion_keeps_the_free_energy(D):
    problem = fp.Problem(WELL, diffusion=D)
    assert (problem.diffusion, problem.dimension, problem.driven) == (0.5, 2, False)


STATED = [
    {"diffusion": [["1 + x^2", 0.5], [0.5, "2 + t"]], "convention": "ito", "growth": "-x^2"},
    {"mobility": ["1 + x^2", 2.0], "diffusion": 0.25},
    {"diffusion": "x/2", "convention": "fick", "box": (0, np.inf), "boundary": "absorb"},
]


@pytest.mark.parametrize("arguments", STATED)
def test_a_description_states_the_same_problem(arguments):
    problem = fp.Problem(WELL, **arguments)
    table = describe(problem)
    assert all(table[key] == arguments[key] for key in arguments.keys() - {"box"})
    assert repr(build(table)) == repr(problem)


def test_callables_in_a_tensor_are_traced():
    problem = fp.Problem(WELL, diffusion=[lambda x, y: 1 + y**2, 2], convention="ito")
    assert traced(problem)[0].diffusion_tensor.entry(0, 0).degree == 2
