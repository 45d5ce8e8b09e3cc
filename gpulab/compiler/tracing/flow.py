"""Follows the branches and loops of one function call through Numba's control-flow graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

from numba.core import ir

from gpulab.compiler.maths.reals import Real, as_node, common_kind
from gpulab.compiler.program import Block, Node, TooLarge, Untraceable, current_program
from gpulab.compiler.tracing.library import truth
from gpulab.compiler.tracing.merging import UNSET, join_paths, merge, phi
from gpulab.compiler.tracing.sequences import MOST_ITEMS, Counter, Items

EXIT, RESULT, TOTAL = -1, "$result", "$total"  # the last is that of a folded generator
SHORT_LOOP = 8  # a range up to this long is written out, so that its index is a constant
MOST_COPIES = 32  # of a body, by short loops within one another
MOST_RETYPINGS = 12


class Graph:
    """A function's blocks and loops."""

    def __init__(self, function_ir: Any) -> None:
        lifetime = function_ir.variable_lifetime
        cfg = lifetime.cfg
        self.blocks, self.loops = function_ir.blocks, cfg.loops()
        cells = set(function_ir.func_id.code.co_cellvars)  # an inner function may read these
        cells.add(TOTAL)
        self.live = {label: names | cells for label, names in lifetime.livemap.items()}
        self.live[EXIT] = {RESULT} | cells
        # For the function (None) and each loop: its own blocks and its inner loops' first ones.
        self.members: dict[int | None, list[int]] = defaultdict(list)
        around = {label: [loop.header for loop in cfg.in_loops(label)] for label in cfg.nodes()}
        # Numba's own topo_order() can put a block before one that leads to it.
        order: TopologicalSorter[int] = TopologicalSorter({cfg.entry_point(): []})
        for label in sorted(cfg.nodes()):
            for target, _ in cfg.successors(label):
                if target not in around[label]:
                    order.add(target, label)
        order.prepare()
        ready: list[int] = []
        while ready := sorted([*ready, *order.get_ready()]):  # as near the source's order as can be
            order.done(label := ready.pop(0))
            for header in [*around[label], None][: 2 if label in self.loops else 1]:
                self.members[header].append(label)

    def assigned_in(self, header: int) -> set[str]:
        blocks = (self.blocks[label] for label in self.loops[header].body)
        return {TOTAL, *(a.target.name for block in blocks for a in block.find_insts(ir.Assign))}

    def iterator_of(self, header: int) -> str | None:
        """The name that holds a for loop's iterator."""
        block = self.blocks[header]
        if isinstance(block.body[0], ir.Jump):  # a long loop starts with an EXTENDED_ARG
            block = self.blocks[block.body[0].target]
        return next((each.value.name for each in block.find_exprs("iternext")), None)


@dataclass
class Path:
    """One way through the function so far, which waits to go on."""

    end: Block
    names: dict[str, Any]


@dataclass
class Nesting:
    """What encloses the code being traced, across calls."""

    copies: int = 1
    since: int = -1  # the first block of the innermost loop or fork that runs on the device


class Walk:
    """`execute` carries out one statement on `names`, and gives a branch's condition."""

    def __init__(self, graph: Graph, nesting: Nesting, execute: Callable[[Any], Any]) -> None:
        self.graph, self._nesting, self._execute = graph, nesting, execute
        self._program = current_program()
        self.names: dict[str, Any] = {}
        self.waiting: dict[int, list[Path]] = defaultdict(list)

    def run(self) -> Any:
        self._leave_for(self.graph.members[None][0], self._program.last)
        self._region(None)
        if not self._arrive(EXIT):
            raise Untraceable("this loop never ends.")
        return self.names[RESULT]

    def _leave_for(self, label: int, end: Block) -> None:
        live = self.graph.live[label]
        kept = {name: value for name, value in self.names.items() if name in live}
        self.waiting[label].append(Path(end, kept))

    def _arrive(self, label: int) -> bool:
        """Join the paths that wait at `label`, if there are any."""
        paths = self.waiting.pop(label, None)
        if paths:
            merged = join_paths([path.end for path in paths])
            names = dict.fromkeys(name for path in paths for name in path.names)
            self.names = {n: merged([path.names.get(n, UNSET) for path in paths]) for n in names}
        return bool(paths)

    def _region(self, header: int | None) -> None:
        for label in self.graph.members[header]:
            if label == header:
                self._block(label)
            elif self._arrive(label):
                (self._loop if label in self.graph.loops else self._block)(label)

    def _block(self, label: int) -> None:
        *statements, last = self.graph.blocks[label].body
        for statement in statements:
            self._execute(statement)
        value = self._execute(last)
        if isinstance(last, ir.Jump):
            self._leave_for(last.target, self._program.last)
        elif isinstance(last, ir.Return):
            self.names[RESULT] = value
            self._leave_for(EXIT, self._program.last)
        elif isinstance(condition := truth(value), Real):
            if_true, if_false = self._program.branch(condition.node)
            self._leave_for(last.truebr, if_true)
            self._leave_for(last.falsebr, if_false)
        else:
            self._leave_for(last.truebr if condition else last.falsebr, self._program.last)

    def _loop(self, header: int) -> None:
        name = self.graph.iterator_of(header) or ""
        iterator = self.names.get(name)
        if isinstance(iterator, Items):
            return self._write_out(header, name, iterator.items)
        fixed = iterator.fixed if isinstance(iterator, Counter) else None
        if fixed is None or len(fixed) > MOST_ITEMS:
            return self._device_loop(header)
        if len(fixed) <= SHORT_LOOP and len(fixed) * self._nesting.copies <= MOST_COPIES:
            return self._write_out(header, name, fixed)
        undo = self._checkpoint()
        try:
            self._device_loop(header)
        except Untraceable as error:  # a comprehension, say, needs its turns one by one
            undo()
            try:
                self._write_out(header, name, fixed)
            except TooLarge:
                raise error from None

    def _checkpoint(self) -> Callable[[], None]:
        """Give a function that forgets everything traced from now on."""
        last, names = self._program.last, dict(self.names)
        waiting = {label: list(paths) for label, paths in self.waiting.items()}

        def undo() -> None:
            self._program.go_back_to(last)
            self.names = dict(names)
            self.waiting = defaultdict(list, {label: list(waiting[label]) for label in waiting})

        return undo

    def _write_out(self, header: int, name: str, items: Any) -> None:
        if not isinstance(self.names[name], Items):
            self.names[name] = Items(items)
        copies = self._nesting.copies
        self._nesting.copies *= max(len(items), 1)
        try:
            self._region(header)
            while self._arrive(header):
                self._program.spend()
                self._region(header)
        finally:
            self._nesting.copies = copies

    def _device_loop(self, header: int) -> None:
        """Trace the body until the types that it starts with are those that it ends with."""
        iterator = self.graph.iterator_of(header) or ""
        if isinstance(counter := self.names.get(iterator), Counter):
            self.names[iterator] = counter.narrowed()
        changing = self.graph.assigned_in(header) | {iterator}
        types = dict.fromkeys(sorted(changing & self.graph.live[header]), UNSET)
        undo, since = self._checkpoint(), self._nesting.since
        try:
            for _ in range(MOST_RETYPINGS):
                if self._try_loop(header, types):
                    return
                undo()
        finally:
            self._nesting.since = since
        raise Untraceable("a value in this loop changes its type or length on every turn.")

    def _try_loop(self, header: int, types: dict[str, Any]) -> bool:
        """Trace the loop for values like those in `types`. If they do not do, widen them."""
        first = self._program.new_block(self._program.last)
        self._nesting.since = first.index

        def enter(numbers: list[Any]) -> Real:
            return phi(first, numbers[:1], common_kind(*numbers))

        for name, like in types.items():
            entering = self.names.get(name, UNSET)
            self.names[name] = merge([entering, entering if like is UNSET else like], enter, True)
        carried = {name: self.names[name] for name in types}
        self._region(header)
        if not self._arrive(header):  # no path goes round again
            return True
        last, fits = self._program.last, True

        def go_round(numbers: list[Any]) -> Real:
            nonlocal fits
            before, after = numbers
            kind = common_kind(before, after)
            if isinstance(before, Real) and before.node in first.phis and before.node.kind is kind:
                before.node.operands[1:] = [as_node(after, kind)]
            else:
                fits = False
            return Real(Node("placeholder", kind))

        for name, before in carried.items():
            types[name] = merge([before, self.names.get(name, UNSET)], go_round, True)
            fits &= type(types[name]) is type(before)
        last.jump(first)
        return fits
