"""Random index formulas, whose shortcuts for evenly spaced lanes must hold at every wrap."""

import random

import numba
import numpy as np
import pytest
from numba import cuda

import gpulab

FORMULAS, SIZE = 12, 4096
FORMS = [
    "({} + {})",
    "({} - {})",
    "({} * {small})",
    "({} << {shift})",
    "({} >> {shift})",
    "({} & {mask})",
    "({} & ~{mask})",
    "({} // {divisor})",
    "({} % {divisor})",
    "min({}, {})",
    "max({}, {})",
    "({} if {} {comparison} {} else {})",
    "int64({} {comparison} {})",
    "int64({cast}({}))",
    "int64(uint64({}) // uint64({divisor}))",
]
CHOICES = {
    "small": [-3, -1, 2, 4, 17, 64],
    "shift": [1, 2, 5, 6],
    "mask": [31, 63, 255, 2**32 - 1],
    "divisor": [3, 32, 100, -64, "n", "m"],
    "comparison": ["<", "<=", ">", "==", "!="],
    "cast": ["int8", "uint8", "int16", "int32", "uint32"],
}


def formula(dice, depth):
    if depth == 0:
        return dice.choice(["x", "x", "x", "x", "y", "n", "m", "7", "40"])
    form = dice.choice(FORMS)
    parts = [formula(dice, dice.randrange(depth)) for _ in range(form.count("{}"))]
    return form.format(*parts, **{name: dice.choice(each) for name, each in CHOICES.items()})


@pytest.mark.parametrize("seed", range(4))
def test_random_indices_agree_with_numba_on_one_thread(seed):
    dice = random.Random(seed)
    lines = [f"table[{formula(dice, 4)} % {SIZE} - {at % 2 * 99}]" for at in range(FORMULAS)]
    scope = vars(numba.types).copy() | {"__name__": __name__}
    body = "".join(f"    out[{at}] = {line}\n" for at, line in enumerate(lines))
    exec(f"def one(x, y, n, m, table, out):\n{body}", scope)
    one = numba.njit(scope["one"], error_model="numpy")

    @gpulab.kernel(device="cpu")
    def everyone(start, n, m, table, out):
        x, y = cuda.grid(2)
        one(x + start, y, n, m, table, out[y, x])

    table, shape = np.arange(SIZE), (2, 192, FORMULAS)
    for start in (
        0,
        -70,
        2**31 - 70,
        2**32 - 70,
    ):  # no formula overflows, which Numba leaves undefined
        n, m = dice.choice([0, 1, 48, 1000]), dice.choice([-100, 64, 2**31])
        expected, out = np.zeros((2, *shape), int)
        for y, x in np.ndindex(shape[:2]):
            one(x + start, y, n, m, table, expected[y, x])
        everyone[3, (64, 2)](start, n, m, table, out)
        wrong = (out != expected).any(axis=(0, 1))
        assert not wrong.any(), (lines[wrong.argmax()], start, n, m)
