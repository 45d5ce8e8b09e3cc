"""Compiled shaders against their own plain Python."""

import random

import numpy as np
import pytest

import gpulab
from tests.compiler.corpus import CORPUS, choices
from tests.reference import assert_draws_like_python

each_case = pytest.mark.parametrize("function", CORPUS, ids=lambda function: function.__name__)


@each_case
def test_draws_like_python(function, device):
    assert_draws_like_python(function, device)


@pytest.mark.gpu
@each_case
def test_gpu_and_cpu_draw_the_same_bytes(function):
    shader = gpulab.shader(function)
    on_gpu, on_cpu = (shader.render(2.5, (640, 333), device=id) for id in ("cuda:0", "cpu"))
    assert np.array_equal(on_gpu, on_cpu)


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize("function", [gpulab.wave, *CORPUS], ids=lambda each: each.__name__)
def test_compiles_for_gpus_in_float32(function, architecture):
    cuda = pytest.importorskip("gpulab.compiler.targets.cuda")
    formula = gpulab.shader(function).formulas.of({})
    code = cuda.compile_pixels(formula.program, formula.argument_types, architecture).code
    assert code.cubin.startswith(b"\x7fELF")
    assert f".target {architecture}" in code.ptx
    assert ".f64" not in code.ptx


def test_every_choice_is_in_one_kernel(device, compilations):
    shader = gpulab.shader(choices)
    for shape, repeats, flip in [("saw", 1, False), ("saw", 4, True), ("sine", 4, False)]:
        assert_draws_like_python(shader, device, shape=shape, repeats=repeats, flip=flip)
    assert len(compilations) == 1


def random_block(chance, depth, in_loop):
    """Lines of exact arithmetic under random branches and loops."""

    def value():
        return chance.choice(["a", "b", "c", "i", "int(x)", "int(y)", "n", "3", "(b := c)"])

    def test():
        simple = f"({value()} + {value()}) % {chance.randint(2, 5)} {chance.choice('<>')} 1"
        return (
            simple if chance.random() < 0.7 else f"{simple} {chance.choice(['and', 'or'])} {test()}"
        )

    def inner(loop=in_loop):
        return [f"    {line}" for line in random_block(chance, depth - 1, loop)]

    lines = []
    for _ in range(chance.randint(1, 3)):
        match chance.randrange(8 if depth else 3):
            case 0:
                names = chance.choice(["a", "b", "c", "a = b"])
                lines.append(f"{names} = ({value()} * 3 + {value()}) % 61")
            case 1:
                lines.append(f"a, c = c, (a + {value()} / 2 if {test()} else b) % 32")
            case 2:
                exits = ["return a / 64, b / 64, 0.5"] + ["break", "continue"] * 2 * in_loop
                lines += [f"if {test()}:", f"    {chance.choice(exits)}"]
            case 3 | 4:
                lines += [f"if {test()}:", *inner(), "else:", *inner()]
            case 5 | 6:
                count = chance.choice(["3", "10", "n", f"int({value()}) % 5"])
                lines += [f"for i in range({count}):", *inner(True)]
                lines += ["else:", *inner()] if chance.random() < 0.3 else []
            case 7:
                fuel = f"fuel{depth}"
                lines += [f"{fuel} = {value()} % 4", f"while {fuel} > 0:", f"    {fuel} -= 1"]
                lines += inner(True)
    return lines


@pytest.mark.parametrize("seed", range(40))
def test_generated_control_flow(seed, device):
    body = ["a, b, c, i = x, int(y), 1, 0", *random_block(random.Random(seed), 3, False)]
    source = "\n    ".join(["def generated(x, y, n=4):", *body, "return a / 64, b / 64, c / 64"])
    namespace = {}
    exec(source, namespace)  # so there is no source file either
    assert_draws_like_python(namespace["generated"], device, size=(37, 9))
