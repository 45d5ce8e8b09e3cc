"""The float32 functions against `math`, far more finely than a grey level."""

import math

import numpy as np
import pytest

import gpulab

STEPS = 4096
RANGES = {
    "sin": (-1e4, 1e4), "cos": (-1e4, 1e4), "tan": (-1.55, 1.55), "asin": (-1, 1),
    "acos": (-1, 1), "atan": (-50, 50), "sinh": (-9, 9), "cosh": (-9, 9), "tanh": (-12, 12),
    "asinh": (-99, 99), "acosh": (1, 99), "atanh": (-0.99, 0.99), "exp": (-80, 80),
    "exp2": (-99, 99), "expm1": (-2, 2), "log": (1e-3, 9), "log2": (1e-30, 1e30),
    "log10": (0.5, 1e3), "log1p": (-0.9, 2), "sqrt": (0, 1e6), "cbrt": (-99, 99),
    "erf": (-5, 5), "erfc": (-4, 4), "gamma": (-3.9, 9), "lgamma": (0.01, 50),
    "degrees": (-7, 7), "radians": (-720, 720), "fabs": (-3, 3),
}  # fmt: skip


def errors_over_tolerance(function, arguments, expected, tolerance, device):
    """Draws each error as a share of what is allowed, so that white means too large."""
    allowed = tolerance * np.maximum(np.abs(expected), 0.25)

    def error(x):
        i = int(x)
        return (
            abs(function(*arguments[i]) - expected[i]) / allowed[i],
            function(*arguments[i]) != function(*arguments[i]),
            0,
        )

    return gpulab.shader(error).render(size=(len(expected), 1), device=device)[0, :, :2].max(1)


@pytest.mark.parametrize("name", RANGES)
def test_one_argument(name, device):
    function = getattr(math, name)
    arguments = np.linspace(*RANGES[name], STEPS, dtype=np.float32)[:, None]
    expected = np.array([function(float(x)) for (x,) in arguments])
    tolerance = 2e-5 if "gamma" in name else 2e-6
    assert errors_over_tolerance(function, arguments, expected, tolerance, device).max() < 255


@pytest.mark.parametrize("name", ["atan2", "hypot", "copysign", "fmod", "remainder", "pow", "log"])
def test_two_arguments(name, device):
    low = 1.1 if name in ("pow", "log") else -6
    arguments = np.random.default_rng(7).uniform(low, 6, (STEPS, 2)).astype(np.float32)
    function = getattr(math, name)
    expected = np.array([function(*map(float, pair)) for pair in arguments])
    assert errors_over_tolerance(function, arguments, expected, 3e-6, device).max() < 255


def test_the_measure_sees_a_wrong_function(device):
    arguments = np.array([[0.5], [-1.0]], np.float32)
    expected = np.array([math.sqrt(0.5) + 1e-5, 0])
    assert errors_over_tolerance(math.sqrt, arguments, expected, 2e-6, device).tolist() == [255] * 2


@pytest.mark.parametrize("function", [np.divide, np.sqrt])
def test_division_and_roots_round_as_ieee_says(function, device):
    scales = np.random.default_rng(3).uniform(-30, 30, (function.nin, 512, 512))
    arguments = np.exp(scales).astype(np.float32)
    expected = function(*arguments)
    operate = math.sqrt if function is np.sqrt else lambda a, b: a / b

    def exact(x, y):
        at = int(y), int(x)
        return operate(*[argument[at] for argument in arguments]) == expected[at]

    assert gpulab.shader(exact).render(size=(512, 512), device=device).min() == 255


@pytest.mark.parametrize("divisor", [3.0, 7.0, 10.0, 49.0, 255.0, -960.0, 1023.0])
def test_whole_quotients_are_exact(divisor, device):
    def exact(x, by=1.0):
        return x * divisor / divisor == x, x * by / by == x, x / by == x / (by + 0 * x)

    assert gpulab.shader(exact).render(size=(8192, 1), device=device, by=divisor).min() == 255


@pytest.mark.parametrize(
    "claim",
    [
        "cos(zero) == 1 and sin(zero) == 0 and exp(zero) == 1 and log(zero + 1) == 0",
        "log2(zero + 1024) == 10 and 2.0 ** (zero + 5) == 32 and cbrt(zero - 27) == -3",
        "floor(log10(zero + 1000)) == 3 and floor(log10(zero + 1e5)) == 5",
        "abs(sin(zero + 1e-9) / 1e-9 - 1) < 1e-6",
        "abs(sin(zero + 3e30)) <= 1 and abs(cos(zero - 7e12)) <= 1",
        "exp(zero - 1000) == 0 and isinf(exp(zero + 1000)) and tanh(zero + 1000) == 1",
        "log(zero) == -inf and isnan(log(zero - 1)) and isnan(sqrt(zero - 1))",
        "abs(log(zero + 1e-42) + 96.709) < 1e-3",
        "atan2(zero, zero) == 0 and atan2(zero, zero - 1) == pi and atan(zero + inf) == pi / 2",
        "zero**zero == 1 and zero ** (zero + 1.5) == 0 and pow(zero - 2, zero + 3) == -8",
        "isnan(sin(zero + nan)) and isnan(exp(zero + nan)) and isnan(pow(zero - 2, 0.3))",
        "atan2(-x / 3, -1) == -pi and atan2(x / (zero - 3), -1) == -pi and (x + inf) / 3 == inf",
        "(x + 1) / zero == inf and (x + 1) / (zero + inf) == 0 and isnan(x / zero)",
        "1 / x == inf and -1 / x == -inf and 1 / (x + inf) == 0 and isnan(x / x)",
        "sqrt(x) == 0 and sqrt(-x) == 0 and sqrt(x + inf) == inf and isnan(sqrt(x - 1))",
        "int(zero + 7) // int(zero) == 7 and int(zero + 1e30) > 2**62",
        "1 << int(zero + 70) == 0 and -5 >> int(zero + 70) == -1",
    ],
)
def test_special_values(claim, device):
    function = eval(f"lambda x, zero=0.0: {claim}", dict(vars(math)))
    assert gpulab.shader(function).render(size=(1, 1), device=device)[0, 0, 0] == 255
