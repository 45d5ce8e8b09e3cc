"""Makes learners' answers from text, as a notebook's cell does."""

import itertools
import linecache
import textwrap

import numpy as np
from numba import cuda

from gpulab import puzzles

_cells = itertools.count()


def define(name, source):
    file = f"<cell {next(_cells)}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    scope = {"np": np, "cuda": cuda, "__name__": __name__}
    exec(compile(source, file, "exec"), scope)
    return scope[name]


def solution_source(name):
    return puzzles.named(name).solution().markdown.removeprefix("```python\n").removesuffix("```")


def answer(name, recipe):
    """`recipe` is the kernel's body, or a dict of replacements to make in the solution."""
    if isinstance(recipe, str):
        body = textwrap.indent(textwrap.dedent(recipe), "    ")
        return define(name, f"def {name}({', '.join(puzzles.named(name).parameters)}):\n{body}\n")
    source = solution_source(name)
    for old, new in recipe.items():
        assert old in source
        source = source.replace(old, new)
    return define(name, source)
