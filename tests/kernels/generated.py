"""Random, well-defined kernels full of control flow, checked against one generator per thread."""

import linecache
import math
import random
import re
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
from numba import cuda

from .corpus.case import Case, Data, assert_agree, blank

BLOCKS = [
    *[(size, 1, 1) for size in (1, 7, 32, 33, 64, 100)],
    *[(5, 7, 1), (8, 8, 1), (32, 4, 1), (16, 16, 1), (4, 3, 2), (3, 5, 3)],
]
# `a` and `b` belong to a thread and `u` is the same across the block. `live` always names just
# the lanes of the warp that have not returned.
PROLOGUE = """\
def {name}(x, out):
    s = cuda.shared.array({size}, np.int64)
    block = cuda.blockIdx.x
    t = (cuda.threadIdx.z * cuda.blockDim.y + cuda.threadIdx.y) * cuda.blockDim.x + cuda.threadIdx.x
    lane = cuda.laneid
    live = (1 << min(32, {size} - t // 32 * 32)) - 1
    a = x[block, t]
    b = t + 1
    u = x[block, 0] + block
    s[t] = a
    cuda.syncthreads()
"""
COLLECTIVE = re.compile(r"cuda\.(syncthreads|syncthreads_count|\w+_sync)\(")


@dataclass(frozen=True)
class Place:
    """What a statement may do where it stands."""

    depth: int = 0
    uniform: bool = True  # every thread that has not returned comes here, so barriers are allowed
    mask: str | None = "live"  # the variable that names the lanes that come here, if any does
    can_jump: bool = False  # break and continue leave no one waiting
    can_read: bool = False  # no thread is writing shared memory
    counters: tuple = ()  # of the enclosing loops; uniform wherever the place is


class Writer:
    """Writes one kernel. Values stay below 2**20, so nothing overflows."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.block = self.rng.choice(BLOCKS)
        self.grid = self.rng.randint(1, 3)
        self.size = math.prod(self.block)
        self.lines = []
        self.returns = 0

    def source(self, name):
        while len(self.lines) < 45:
            self.statement(Place())
        self.emit(Place(), "out[block, t] = a << 40 | b << 20 | u & 0xFFFFF")
        return PROLOGUE.format(name=name, size=self.size) + "".join(self.lines)

    def emit(self, place, *lines):
        self.lines += ["    " * (place.depth + 1) + line + "\n" for line in lines]

    def fresh(self, letter):
        return f"{letter}{len(self.lines)}"

    def value(self, place, uniform=False):
        names = ["u", "block", *place.counters]
        if uniform:
            return f"(u + {self.rng.choice(names)} * {self.rng.randint(1, 9)})"
        if place.can_read and self.rng.random() < 0.5:
            return f"s[(t + {self.rng.choice('ab')}) % {self.size}]"
        own = self.rng.choice(["a", "b", "t", "lane"])
        return f"({own} {self.rng.choice('+-^')} {self.rng.choice([*names, 'a >> 3', 'b // 5'])})"

    def condition(self, place, uniform=False):
        if not uniform and self.rng.random() < 0.2:
            return f"t {self.rng.choice(['<', '>='])} {self.rng.randint(0, self.size)}"
        modulus = self.rng.choice([2, 3, 5, 7])
        return f"{self.value(place, uniform)} % {modulus} < {self.rng.randint(1, modulus - 1)}"

    def mix(self, place, value, target=None):
        """Fold a value in, so that no step's result is lost."""
        target = target or self.rng.choice("ab")
        self.emit(
            place, f"{target} = ({target} * {self.rng.randrange(3, 99, 2)} + {value}) % 1048573"
        )

    def body(self, place, **changes):
        inner = replace(place, depth=place.depth + 1, **changes)
        for _ in range(self.rng.randint(1, 3)):
            self.statement(inner)
        return inner

    def statement(self, place):
        nests = place.depth < 3 and len(self.lines) < 70
        weights = {self.assign: 2, self.leave: 0.7 * (self.returns < 3)}
        if place.can_jump:
            weights[self.jump] = 3
        if place.mask:
            weights |= {self.vote: 1, self.shuffle: 2}
        if place.uniform:
            weights |= {self.exchange: 3, self.count: 1.5}
        if nests:
            weights |= {self.free_branch: 1, self.free_loop: 1}
        if nests and place.mask:
            weights |= {self.masked_branch: 1.5, self.masked_loop: 0.7}
        if nests and place.uniform:
            weights |= {self.uniform_branch: 2, self.uniform_loop: 3}
        (write,) = self.rng.choices(list(weights), list(weights.values()))
        returns = self.returns
        write(place)
        if place.mask and self.returns > returns:
            self.emit(place, f"{place.mask} = cuda.ballot_sync({place.mask}, True)")

    def assign(self, place):
        self.mix(place, self.value(place))

    def leave(self, place):
        self.returns += 1
        self.emit(
            place,
            f"if {self.value(place)} % {self.rng.choice([5, 11, 17])} == 3:",
            f"    out[block, t] = -(a << 28 | b << 8 | {len(self.lines)})",
            "    return",
        )

    def jump(self, place):
        word = self.rng.choice(["break", "continue"])
        self.emit(place, f"if {self.condition(place, place.uniform)}:", f"    {word}")
        self.assign(place)

    def vote(self, place):
        kind = self.rng.choice(["ballot", "ballot", "any", "all"])
        result = self.fresh("v")
        self.emit(place, f"{result} = cuda.{kind}_sync({place.mask}, {self.condition(place)})")
        self.mix(place, result)

    def shuffle(self, place):
        kind = self.rng.choice(["shfl", "shfl_up", "shfl_down", "shfl_xor"])
        step = self.rng.choice([1, 2, 3, 8, 16])
        sign = {"shfl_up": "-", "shfl_xor": "^"}.get(kind, "+")
        source = f"(lane {sign} {step}) % 32"
        # A lane whose source takes no part reads from itself.
        operand = f"{step} * ({place.mask} >> {source} & 1)"
        if kind == "shfl":
            operand = f"(lane + {operand}) % 32"
        result, sent = self.fresh("v"), self.rng.choice("ab")
        self.emit(place, f"{result} = cuda.{kind}_sync({place.mask}, {sent}, {operand})")
        self.mix(place, result)

    def exchange(self, place):
        self.emit(place, f"s[t] = {self.rng.choice('ab')}", "cuda.syncthreads()")
        self.mix(place, f"s[(t + {self.rng.randint(1, 40)}) % {self.size}]")
        if self.rng.random() < 0.4:
            self.mix(place, f"s[u % {self.size}]", "u")
        if self.rng.random() < 0.5:
            self.statement(replace(place, uniform=False, can_jump=False, can_read=True))
        self.emit(place, "cuda.syncthreads()")

    def count(self, place):
        result = self.fresh("v")
        self.emit(place, f"{result} = cuda.syncthreads_count(1 if {self.condition(place)} else 0)")
        self.mix(place, result, "u")

    def branch(self, place, condition, first, second):
        self.emit(place, f"if {condition}:")
        self.body(place, **first)
        if self.rng.random() < 0.6:
            self.emit(place, "else:")
            self.body(place, **second)

    def uniform_branch(self, place):
        self.branch(place, self.condition(place, uniform=True), {}, {})

    def free_branch(self, place):
        free = {"uniform": False, "mask": None, "can_jump": place.can_jump and not place.mask}
        self.branch(place, self.condition(place), free, free)

    def masked_branch(self, place):
        flag, taken, others = self.fresh("c"), self.fresh("m"), self.fresh("n")
        self.emit(
            place,
            f"{flag} = {self.condition(place)}",
            f"{taken} = cuda.ballot_sync({place.mask}, {flag})",
            f"{others} = {place.mask} & ~{taken}",
        )
        apart = {"uniform": False, "can_jump": False}
        self.branch(place, flag, apart | {"mask": taken}, apart | {"mask": others})

    def loop(self, place, trips, **changes):
        counter = self.fresh("k")
        if self.rng.random() < 0.5:
            self.emit(place, f"for {counter} in range({trips}):")
        else:
            # Counting first keeps `continue` from looping for ever.
            self.emit(place, f"{counter} = {trips}", f"while {counter} > 0:", f"    {counter} -= 1")
        self.body(place, can_jump=True, counters=(*place.counters, counter), **changes)

    def uniform_loop(self, place):
        self.loop(place, self.rng.choice(["2", "3", f"{self.value(place, uniform=True)} % 4"]))

    def free_loop(self, place):
        self.loop(place, f"{self.value(place)} % 4", uniform=False, mask=None)

    def masked_loop(self, place):
        left, mask = self.fresh("k"), self.fresh("m")
        self.emit(
            place,
            f"{left} = {self.value(place)} % 4",
            f"{mask} = cuda.ballot_sync({place.mask}, {left} > 0)",
            f"while {left} > 0:",
        )
        inner = self.body(place, uniform=False, mask=mask, can_jump=False)
        self.emit(inner, f"{left} -= 1", f"{mask} = cuda.ballot_sync({mask}, {left} > 0)")


def define(source, name, filename, module):
    namespace = {"__name__": __name__, "cuda": module, "np": np}
    exec(compile(source, filename, "exec"), namespace)
    return namespace[name]


def warp_results(kind, operands):
    """Each lane's result of a warp operation, given each lane's operands."""
    if not kind.startswith("shfl"):
        ballot = sum(1 << lane for lane, (flag,) in operands.items() if flag)
        result = {
            "ballot_sync": ballot - (ballot >> 31 << 32),  # Numba's ballot is an int32
            "any_sync": ballot != 0,
            "all_sync": ballot.bit_count() == len(operands),
        }[kind]
        return dict.fromkeys(operands, result)
    results = {}
    for lane, (own, n) in operands.items():
        source = {
            "shfl_sync": n,
            "shfl_up_sync": lane - n,
            "shfl_down_sync": lane + n,
            "shfl_xor_sync": lane ^ n,
        }[kind]
        results[lane] = operands[source][0] if 0 <= source < 32 else own
    return results


def release(waiting, lines):
    """The threads that can go on, with their results; raises where hardware would be undefined."""
    results = {}
    for t, (kind, *operands) in waiting.items():
        if kind.startswith("syncthreads") or t in results:
            continue
        first, mask = t - t % 32, operands[0]
        assert mask >> t % 32 & 1, f"thread {t} is not in its own mask at line {lines[t]}"
        group = [first + lane for lane in range(32) if mask >> lane & 1 and first + lane in waiting]
        if all(lines[other] == lines[t] and waiting[other][1] == mask for other in group):
            lanes = warp_results(kind, {other - first: waiting[other][2:] for other in group})
            results |= {first + lane: result for lane, result in lanes.items()}
    if results:
        return results
    at_barrier = all(request[0].startswith("syncthreads") for request in waiting.values())
    assert at_barrier and len(set(lines.values())) == 1, f"stuck at lines {set(lines.values())}"
    return dict.fromkeys(waiting, sum(any(request[1:]) for request in waiting.values()))


def interpret(source, name, block, x):
    """Run the source on Python's integers, each thread yielding at every collective operation."""
    module = SimpleNamespace(blockDim=SimpleNamespace(x=block[0], y=block[1]))
    # `cuda.f(a, b)` becomes `yield ("f", a, b)`.
    program = define(COLLECTIVE.sub(r'yield ("\1", ', source), name, "<reference>", module)
    inputs, out = x.astype(object), np.empty(x.shape, object)
    for number in range(len(x)):
        memory = [None] * x.shape[1]
        module.shared = SimpleNamespace(array=lambda size, dtype, memory=memory: memory)
        module.blockIdx = SimpleNamespace(x=number)
        threads, waiting = [], {}
        for t, (tz, ty, tx) in enumerate(np.ndindex(block[::-1])):
            # The prologue reads these before its barrier, and nothing reads them later.
            module.threadIdx, module.laneid = SimpleNamespace(x=tx, y=ty, z=tz), t % 32
            threads.append(program(inputs, out))
            waiting[t] = next(threads[t])
        while waiting:
            lines = {t: threads[t].gi_frame.f_lineno for t in waiting}
            for t, result in release(waiting, lines).items():
                try:
                    waiting[t] = threads[t].send(result)
                except StopIteration:
                    del waiting[t]
    return out.astype(np.int64)


def generate(seed):
    """The case for a non-negative integer. `inspect.getsource(case.kernel.py_func)` shows it."""
    name, writer = f"generated_{seed}", Writer(seed)
    source, filename, shape = writer.source(name), f"<{name}>", (writer.grid, writer.size)
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)

    def arguments():
        return Data(name).ints(shape, 0, 2**20, np.int64), blank(shape, np.int64)

    def verify(before, after):
        assert_agree(after[0], before[0], name="x")
        assert_agree(after[1], interpret(source, name, writer.block, before[0]), name=source)

    kernel = cuda.jit(define(source, name, filename, cuda))
    return Case(name, kernel, (writer.grid, writer.block), arguments, verify, "exact")
