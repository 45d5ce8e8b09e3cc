"""Typical wrong answers, each with words that its explanation must hold."""

import pytest

from gpulab import puzzles
from tests.puzzles.answers import answer

ALONE = "if cuda.grid(1) == 0:\n    for i in range(x.size):\n        "
NAIVE_PRODUCT = """
    column, row = cuda.grid(2)
    if row < out.shape[0] and column < out.shape[1]:
        total = 0.0
        for k in range(a.shape[1]):
            total += a[row, k] * b[k, column]
        out[row, column] = total
"""

WRONG = {
    "squares": [
        ({"** 2": "^ 2"}, "exclusive or"),
        ({"x[i] **": "i **"}, "squares the index"),
        ("for i in range(x.size):\n    out[i] = x[i] ** 2", "Each should write only its own"),
        (ALONE + "out[i] = x[i] ** 2", "One thread is doing the work of many"),
        ({"out[i] =": "out[i] +="}, "does not start at zero"),
        ({"out[i] =": "x[i] ="}, "changed its input: x[0]"),
        ({"x[i]": "x[x.size - 1 - i]"}, "in reverse order"),
        ({"x[i]": "x[i - 1]"}, "a place too late"),
        ({"x[i]": "x[(i + 1) % x.size]"}, "a place too early"),
        ({"out[i] =": "return"}, "cannot return a value"),
        ("out[:] = x**2", "one element at a time"),
        ({"out[i]": "out[i / 1]"}, "Divide with //"),
        ({"x[i]": "y[i]"}, "'y' is not defined"),
    ],
    "differences": [
        ({"i < out.size": "i < x.size"}, "got past the guard"),
        ({"i < out.size": "i < out.size - 1"}, "Only out[0:7] was written: the tail is missing"),
        ({"i < out.size": "0 < i < out.size"}, "the start is missing"),
        ({"x[i + 1] - x[i]": "x[i] - x[i - 1]"}, "shifted by one"),
        ({"i < out.size": "i == 0"}, "Only out[0] was written"),
    ],
    "scale_and_add": [
        ({"cuda.blockIdx.x * cuda.blockDim.x + ": ""}, "starts from 0 in every block"),
        ({"cuda.blockDim.x": "32"}, "not always of one size"),
        ({"i < out.size": "True"}, "need a guard"),
        ({"out.size": "min(out.size, cuda.blockDim.x)"}, "the first block's elements"),
        ({"x[i]": "x[cuda.threadIdx.x]"}, "The first block is right"),
    ],
    "rectify": [
        ("i = cuda.grid(1)\nif i < x.size:\n    out[i] = max(x[i], 0)", "more elements than"),
        ({"cuda.gridsize(1)": "cuda.blockDim.x"}, "the loop's step"),
        ({"cuda.gridsize(1)": "64"}, "the loop's step"),
        ({"out[i] = max(x[i], 0)": "if x[i] > 0: out[i] = x[i]"}, "even with a 0"),
        (
            """
            share = -(-x.size // cuda.gridsize(1))
            for i in range(cuda.grid(1) * share, min((cuda.grid(1) + 1) * share, x.size)):
                out[i] = max(x[i], 0)
            """,
            "Neighbouring threads are using elements far apart",
        ),
    ],
    "times_table": [
        ({"column, row =": "row, column ="}, "gives the column first"),
        ({"x[row] * y[column]": "x[column] * y[row]"}, "transposed"),
        ({" and column < out.shape[1]": ""}, "both axes need a guard"),
    ],
    "rotate": [
        ({"cuda.syncthreads()": "pass"}, "Two threads race for x["),
        ({"i + 1": "i - 1"}, "moved to the right"),
        ({"(i + 1) % x.size": "i + 1"}, "neighbour is x[0]"),
    ],
    "ranks": [
        ({"values[other]": "x[other]"}, "if x[other] < mine"),
        ({"< mine": "<= mine"}, "Equal elements"),
        ({"range(x.size)": "range(64)"}, "runs past x.size"),
        ({"cuda.syncthreads()": "pass"}, "Put cuda.syncthreads() between"),
        ({"smaller += 1": "smaller += 1; out[i] = smaller"}, "Keep the sum in a variable"),
    ],
    "window_sums": [
        ({"0 <= first + k < x.size": "3 <= k < 35 and first + k < x.size"}, "edges of each block"),
        ({"range(t, 38, 32)": "range(t + 3, 35, 32)"}, "the halo, or the cells past the end"),
        ({"range(7)": "range(6)"}, "lacks its last element"),
        ({"0 <= first + k": "first + k"}, "negative index"),
        ({"0 <= first + k <": "k > 0 and 0 <= first + k <"}, "near the edges of blocks"),
        (
            {"tile[t + k]": "x[i + k - 3] if 0 <= i + k - 3 < x.size else 0"},
            "A block needs only 38",
        ),
    ],
    "block_sums": [
        ({"cuda.syncthreads()": "pass"}, "barrier"),
        ({"sums[t] = x[i] if i < x.size else 0": "if i < x.size: sums[t] = x[i]"}, "store 0"),
        ({"half > 0": "half > 1"}, "the last round"),
        ({"half = 64": "half = 32"}, "distance 64 is missing"),
        (
            {"half = 64": "half = 0; cuda.syncthreads()", "sums[0]\n": "sum(sums)\n"},
            "One thread adds while the rest wait",
        ),
        (
            {
                "half = 64": "half = 0; cuda.syncthreads()\n"
                "    if t: cuda.atomic.add(sums, 0, sums[t])\n    cuda.syncthreads()"
            },
            "a loop in disguise",
        ),
    ],
    "running_totals": [
        ({"out[t] = total": "out[t] = total - x[t]"}, "exclusive scan"),
        ({"cuda.syncthreads()  #": "#"}, "two barriers"),
        ({"reach < x.size": "reach < 128"}, "one more round"),
        (
            {"reach *= 2": "reach += 1", "sums[t] = total": "sums[t] = x[t] if t < x.size else 0"},
            "Global reads by the busiest thread",
        ),
    ],
    "matmul": [
        ({"total +=": "total ="}, "Only the last product"),
        ({"range(a.shape[1])": "range(a.shape[0])"}, "must run over its columns"),
        ({"total +=": "out[row, column] +=", "out[row, column] = total": ""}, "start at zero"),
        (
            {
                "total = np.float32(0)": "out[row, column] = 0",
                "total +=": "out[row, column] +=",
                "out[row, column] = total": "",
            },
            "Keep the sum in a variable",
        ),
    ],
    "tiled_matmul": [
        (NAIVE_PRODUCT, "Load a tile of both matrices"),
        (
            {"tile_b[k, tx]": "b[min(start + k, depth - 1), min(column, columns - 1)]"},
            "both matrices",
        ),
        ({"cuda.syncthreads()  #": "#"}, "two barriers"),
        ({"range(0, depth, 8)": "range(0, depth // 8 * 8, 8)"}, "partial tile"),
        ({"range(0, depth, 8)": "range(1)"}, "Only the first tile"),
        ({"for k in": "total = zero\n        for k in"}, "Only the last tile"),
        (
            {"for start": "if row >= rows or column >= columns: return\n    for start"},
            "threads with no element of out",
        ),
    ],
    "transpose": [
        (
            "c, r = cuda.grid(2)\nif r < a.shape[0] and c < a.shape[1]:\n    out[c, r] = a[r, c]",
            "a warp goes down a column",
        ),
        ({"(32, 33)": "(32, 32)"}, "one of the 32 banks"),
        ({"= tile[tx, ty]": "= tile[ty, tx]"}, "transposed"),
        ({"left + ty": "top + ty", "top + tx": "left + tx"}, "stays where it was"),
    ],
    "warp_minima": [
        ({"(16, 8,": "(8,"}, "distance 16 is missing"),
        (
            "i = cuda.grid(1)\nif i < out.size:\n    out[i] = min(x[32 * i : 32 * i + 32])",
            "One thread is doing the work of many",
        ),
        ({"shfl_down": "shfl_up"}, "down, not up"),
        ({" and i < x.size": ""}, "second warp may have no element"),
        ({"cuda.laneid": "cuda.threadIdx.x"}, "lane 0 of each must write"),
        ({"least = x[": "if i >= x.size: return\n    least = x["}, "32 must take part"),
        ({"x[min(i, x.size - 1)]": "x[i] if i < x.size else 0"}, "a value that cannot win"),
    ],
    "histogram": [
        ({"cuda.atomic.add(counts, x[i], 1)": "counts[x[i]] += 1"}, "use cuda.atomic"),
        ({"x[i], 1": "x[i], x[i]"}, "Add 1 for each"),
        (ALONE + "counts[x[i]] += 1", "One thread is doing the work of many"),
    ],
    "shared_histogram": [
        ({"ours[t] = 0": "pass"}, "set to 0 first"),
        ({"cuda.atomic.add(counts, t, ours[t])": "counts[t] += ours[t]"}, "need atomics"),
        ({"t, ours[t])": "t, 1)"}, "its own count"),
        ("i = cuda.grid(1)\nif i < x.size:\n    cuda.atomic.add(counts, x[i], 1)", "queueing"),
    ],
    "compact": [
        ({"x[i] > 0": "x[i] >= 0"}, "Zero is not positive"),
        ({"out[place]": "out[i]"}, "the value that cuda.atomic.add returns"),
        ({"out[place]": "out[count[0] - 1]"}, "Do not read it"),
        ({"= x[i]": "= i"}, "but in x"),
    ],
    "hash_check": [
        ({"<= target": "< target"}, "equals the target passes"),
        ({"word > 0 and": "False and"}, "Only word 7"),
        ({"word > 0": "word > 1"}, "Word 0 is never compared"),
        ({"word = 7": "word = 0", "word > 0": "word < 7", "-= 1": "+= 1"}, "but word 7 is"),
        ({"start + row": "row"}, "Its nonce is start + row"),
        ({"== target": "<= target"}, "Not every word"),
        ({"== target": ">= target"}, "after a higher word was larger"),
        ({"cuda.atomic.min(best, 0,": "best[0] = min(best[0],"}, "only through cuda.atomic.min"),
        ({"atomic.min": "atomic.max"}, "best[0] is 4294967296, but should be 1002"),
    ],
}


@pytest.mark.parametrize(
    ("name", "recipe", "words"),
    [
        pytest.param(name, recipe, words, id=f"{name}-{words[:30]}")
        for name, answers in WRONG.items()
        for recipe, words in answers
    ],
)
def test_a_wrong_answer_is_explained(name, recipe, words):
    with pytest.raises(puzzles.PuzzleError) as caught:
        puzzles.named(name).grade(answer(name, recipe))
    assert words in str(caught.value)


def test_every_puzzle_has_two():
    assert all(len(WRONG[puzzle.name]) >= 2 for puzzle in puzzles.ALL)
