"""What cannot compile is refused in a few lines, one of them the user's."""

import inspect
import math
import random
import time

import numpy as np
import pytest

import gpulab

HISTORY = []
REFUSED = []


def refused(reason):
    return lambda function: REFUSED.append(pytest.param(function, reason, id=function.__name__))


@refused("random() cannot run")
def random_numbers(x):
    return random.random()  # here


@refused("uniform() cannot be used here")
def library_function(x):
    return random.uniform(0, x)  # here


@refused("time() cannot run")
def clock(x):
    return time.time() % 1  # here


@refused("print() cannot run")
def printing(x):
    print(x)  # here
    return x


@refused("name 'radius' is not defined")
def undefined_name(x):
    return x / radius  # here  # noqa: F821


@refused("has no attribute 'sine'")
def misspelt(x):
    return math.sine(x)  # here


@refused("returns a tuple of 2")
def two_channels(x, y):
    if x > 3:
        return x, y  # here
    return 0


@refused("returns a str")
def text(x):
    return "red"  # here


@refused("returns None")
def forgotten_return(x):
    x = x / 2  # here


@refused("range() needs integers")
def float_range(x):
    for _ in range(x):  # here
        x /= 2
    return x


@refused("bit operators need integers")
def float_bits(x, y):
    return (x ^ y) / 255  # here


@refused("index must be an integer")
def float_index(x):
    return (0.1, 0.2)[x % 2]  # here


@refused("only a list made here can change")
def global_list(x):
    HISTORY.append(x)  # here
    return x


@refused("only a list made here can change")
def list_changed_in_a_branch(x):
    colour = [0, 0, 0]
    if x > 3:
        colour[0] = 1  # here
    return colour


@refused("assigning to a global")
def global_assignment(x):
    global counter
    counter = x  # here
    return x


@refused("nonlocal")
def nonlocal_assignment(x):
    def bump():
        nonlocal x
        x += 1  # here

    bump()
    return x


@refused("raise and assert")
def raising(x):
    if x > 3:
        raise ValueError("too far")  # here
    return x


@refused("try and with")
def catching(x):
    try:
        return 1 / x  # here
    except ZeroDivisionError:
        return 0


@refused("Write recursion as a loop")
def recursion(x):
    def halve(value):
        return value if value < 1 else halve(value / 2)  # here

    return halve(x)


@refused("mix() is called wrongly")
def wrong_call(x):
    def mix(a, b):
        return a + b

    return mix(x)  # here


@refused("3 values cannot be unpacked into 2")
def wrong_unpacking(x):
    a, b = x, x, x  # here
    return a + b


@refused("a tuple or list has no arithmetic")
def tuple_arithmetic(x):
    return (1, 1, 1) - x  # here


@refused("Write a = a + b")
def array_changed_in_place(x):
    colour = np.array([x, x, x])
    colour /= 2  # here
    return colour


@refused("pow() cannot take these arguments")
def unknown_form(x):
    return pow(int(x), 3, 7)  # here


@refused("generator is used twice")
def spent_generator(x):
    parts = (x * k for k in range(3))
    return sum(parts) + sum(parts)  # here


@refused("ZeroDivisionError")
def constant_fault(x):
    return x + 1 / 0  # here


@refused("64-bit")
def huge_integer(x):
    return int(x) & 0xFFFFFFFFFFFFFFFF  # here


@pytest.mark.parametrize(("function", "reason"), REFUSED)
def test_refusal_names_the_cause_and_the_line(function, reason):
    with pytest.raises(gpulab.CompileError) as caught:
        gpulab.shader(function).render(size=(4, 4), device="cpu")
    lines, first = inspect.getsourcelines(function)
    (offset,) = (at for at, line in enumerate(lines) if "# here" in line)
    heading, place, source = str(caught.value).splitlines()
    assert heading.startswith(f"Cannot compile {function.__name__}: ")
    assert reason in heading
    assert f"test_diagnostics.py, line {first + offset}," in place
    assert source.strip() == lines[offset].strip()
    assert HISTORY == []


def test_a_function_too_large_is_refused():
    factors = tuple(range(300))

    def huge(x):
        return max(math.sin(x * a * b) for a in factors for b in factors)

    with pytest.raises(gpulab.CompileError, match="over 50,000 operations"):
        gpulab.shader(huge).render(size=(4, 4), device="cpu")


def test_a_loop_with_no_way_out_is_refused():
    def stuck(x):
        while True:
            x += 1

    with pytest.raises(gpulab.CompileError, match="never ends"):
        gpulab.shader(stuck).render(size=(4, 4), device="cpu")
