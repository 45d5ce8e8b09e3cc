"""Finding a puzzle, what it shows and hides, and the form of the grader's words."""

import re
from pathlib import Path

import nbformat
import pytest
from numba import cuda

import gpulab
from gpulab import puzzles
from gpulab.puzzles import solutions
from tests.puzzles.answers import answer, define, solution_source

ROOT = Path(__file__).parents[2]
CELLS = [
    cell
    for path in sorted(ROOT.glob("notebooks/*.ipynb"))
    for cell in nbformat.read(path, 4).cells
    if cell.cell_type == "code"
]
STUBS = {
    found[1]: cell for cell in CELLS if (found := re.search(r"puzzles\.(\w+)\.grade", cell.source))
}


def failure(puzzle, kernel):
    with pytest.raises(puzzles.PuzzleError) as caught:
        puzzle.grade(kernel)
    return caught.value


def test_a_puzzle_is_found_by_name():
    assert puzzles.named("rotate") is puzzles.rotate
    assert "rotate" in dir(puzzles)
    with pytest.raises(gpulab.ArgumentError, match="squares, differences"):
        puzzles.named("rotat")
    with pytest.raises(AttributeError, match="squares, differences"):
        _ = puzzles.rotat


@pytest.mark.parametrize("puzzle", puzzles.ALL, ids=lambda puzzle: puzzle.name)
def test_the_card_gives_the_task_and_hides_the_answer(puzzle):
    card = puzzle._repr_markdown_()
    assert f"def {puzzle.name}({', '.join(puzzle.parameters)}):\n    " in card
    assert puzzle.launch in card and "Budget" in card
    assert "cuda." not in card + repr(puzzle)


def test_an_answer_needs_no_annotations(monkeypatch):
    def rotate(x, out):
        out[0] = x[1]

    monkeypatch.setattr(puzzles.solutions, "rotate", rotate)
    assert "out[0] = x[1]" in str(puzzles.rotate.solution())


def test_hints_lead_on_to_the_solution():
    assert "puzzles.rotate.hint(2)" in str(puzzles.rotate.hint())
    assert "puzzles.rotate.solution()" in str(puzzles.rotate.hint(2))
    with pytest.raises(gpulab.ArgumentError, match="no hint 3"):
        puzzles.rotate.hint(3)


@pytest.mark.parametrize("wrap", [cuda.jit, gpulab.kernel])
def test_any_form_of_kernel_is_graded(wrap):
    assert "squares is solved" in str(puzzles.squares.grade(wrap(solutions.squares)))


def test_what_is_no_function_is_refused():
    with pytest.raises(gpulab.ArgumentTypeError, match="made of a function"):
        puzzles.squares.grade(None)


def test_parameters_may_have_other_names_but_must_fit():
    def renamed(values, results):
        results[cuda.threadIdx.x] = values[cuda.threadIdx.x] ** 2

    puzzles.squares.grade(renamed)
    assert "it needs 2, and has 1" in str(failure(puzzles.squares, lambda x: None))
    assert "another order" in str(failure(puzzles.squares, lambda out, x: None))


def test_a_failure_gives_the_case_the_element_and_the_values():
    kernel = answer("differences", {"i < out.size": "i < out.size - 1"})
    text = str(failure(puzzles.differences, kernel))
    assert text.startswith("differences fails case 1 of 5: 9 elements, launched as [1, 32].")
    assert re.search(r"out\[7\] was never written, but should be -?\d+\. Of 8 elements, 1 is", text)
    assert re.search(r"out, expected( +-?\d+){8}\n +out, yours( +-?\d+){7} +·$", text)
    assert text == str(failure(puzzles.differences, kernel))


def test_the_checkers_error_is_the_cause():
    error = failure(puzzles.differences, answer("differences", {"i < out.size": "True"}))
    assert isinstance(error, gpulab.GpuLabError)
    assert isinstance(error.__cause__, gpulab.BoundsError)
    assert str(error.__cause__) in str(error)


def test_the_notebooks_and_the_manual_have_every_puzzle_in_order():
    names = [puzzle.name for puzzle in puzzles.ALL]
    assert list(STUBS) == names
    assert (
        re.findall(r"(?m)^\| \d+ \| `(\w+)`", (ROOT / "docs/puzzles.md").read_text("utf-8"))
        == names
    )


@pytest.mark.parametrize("name", STUBS)
def test_a_stub_fits_its_puzzle_and_is_unattempted(name):
    puzzle, cell = puzzles.named(name), STUBS[name]
    assert "raises-exception" in cell.metadata.tags
    assert cell.source.splitlines()[0] == solution_source(name).splitlines()[0]
    stub = define(name, cell.source.rpartition("\n")[0])
    assert "not attempted" in str(failure(puzzle, stub))
