"""Loads and stores for a gang. Each is checked against its array, so that none can crash."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from gpulab.compiler.simt import atomics, transfers
from gpulab.compiler.simt.graph import ORIGIN_BITS, Array, Graph, Op
from gpulab.compiler.simt.lines import UNIFORM, all_of
from gpulab.compiler.simt.values import Values
from gpulab.compiler.simt.vectors import I8, POINTER, filled, scalar_type
from gpulab.compiler.simt.watching import Watch
from gpulab.compiler.simt.worker import MOST_THREADS, Worker
from gpulab.compiler.targets.instructions import I1, I32, I64

MOST_SHARED_BYTES = 48 * 1024
PREFETCH_BYTES = 256


@dataclass(frozen=True)
class _Extent:
    start: Any  # the lowest address
    origin: Any  # the pointer, in the kernel's terms, to that address
    nbytes: Any


class Memory:
    def __init__(
        self, worker: Worker, graph: Graph, values: Values, ranks: Mapping[int, int], watch: Watch
    ) -> None:
        """`ranks` gives the dimensions of each array argument, by the position of its data."""
        self._worker, self._values, self._watch = worker, values, watch
        self._code, self._builder = worker.code, worker.builder
        self._graph = graph
        # Of local arrays at one time: gangs that never pause can take turns with the same memory.
        self._owners = MOST_THREADS * any(block.pause for block in graph.blocks) + worker.code.lanes
        arguments = iter(ranks.items())
        self._extents = {
            array: self._argument(array, *next(arguments))
            if array.space == "global"
            else self._own(array)
            for array in graph.arrays
        }

    def _argument(self, array: Array, position: int, rank: int) -> _Extent:
        code, builder = self._code, self._builder
        count, itemsize, data, *axes = (
            code.get(I64, code.at(self._worker.parameters, 8 * at))
            for at in range(position - 2, position + 1 + 2 * rank)
        )
        before, nbytes = I64(0), itemsize
        for length, stride in zip(axes[:rank], axes[rank:], strict=True):
            reach = builder.mul(builder.sub(length, I64(1)), stride)
            before = builder.add(before, code.intrinsic("smin", reach, I64(0)))
            nbytes = builder.add(nbytes, code.intrinsic("abs", reach, I1(0)))
        return _Extent(
            builder.inttoptr(builder.add(data, before), POINTER),
            builder.add(I64(array.origin), before),
            builder.select(code.any(count), nbytes, I64(0)),
        )

    def _own(self, array: Array) -> _Extent:
        worker, module = self._worker, self._builder.module
        if array.nbytes is None:
            start = worker.reserve(MOST_SHARED_BYTES)
            nbytes = self._builder.zext(self._values.given["dynamic_bytes"], I64)
        elif array.space == "constant":
            contents = ir.Constant(ir.ArrayType(I8, array.nbytes), bytearray(array.contents))
            table = ir.GlobalVariable(module, contents.type, f"constant{array.number}")
            table.initializer, table.global_constant, table.linkage = contents, True, "internal"
            start, nbytes = table.bitcast(POINTER), I64(array.nbytes)
        else:
            start = worker.reserve(array.nbytes * (self._owners if array.space == "local" else 1))
            nbytes = I64(array.nbytes)
        if array.space == "shared":
            worker.clear(start, nbytes)  # or another kernel's data would show through
        return _Extent(start, I64(array.origin), nbytes)

    def check_indices(self, op: Op, mask: Any) -> None:
        """Its operands are pairs of an index and the length of its axis."""
        code, builder, values = self._code, self._builder, self._values
        assert op.site
        pairs = list(zip(op.operands[::2], op.operands[1::2], op.site.kinds, strict=True))

        def exactly() -> None:
            bad = mask.type(0)
            for *pair, kind in pairs:
                is_uniform = all(values.shape(each) == UNIFORM for each in pair)
                index, length = map(values.whole if is_uniform else values.vector, pair)
                if kind == "i":  # a negative index counts from the end
                    index, length = builder.add(index, length), builder.add(length, length)
                is_beyond = builder.icmp_unsigned(">=", index, length)
                bad = builder.or_(bad, code.lanes_where(is_beyond, mask))
            with self._worker.first_of(bad) as (lane, thread), values.branch():
                details = [code.in_lane(values.whole(each), lane) for each in op.operands]
                self._worker.fail("index", op, thread, *details)

        if any(values.shape(i).stride is None or values.shape(n).stride != 0 for i, n, _ in pairs):
            exactly()
            return
        tests = []
        for index, length, _ in pairs:
            (start, holds), (limit, limit_holds) = values.line(index), values.line(length)
            tests += [holds, limit_holds, *self._ends_below(start, index, limit)]
        with builder.if_then(builder.not_(all_of(builder, tests)), likely=False), values.branch():
            exactly()

    def _ends_below(self, start: Any, op: Op, limit: Any) -> list[Any]:
        span = (self._values.shape(op).stride or 0) * (self._code.lanes - 1)
        ends = [start, self._builder.add(start, I64(span))] if span else [start]
        return [self._builder.icmp_unsigned("<", end, limit) for end in ends]

    def access(self, op: Op, mask: Any) -> Any:
        code, builder, values = self._code, self._builder, self._values
        result = None
        if op.name != "store":
            type = scalar_type(op.type)
            type = type if values.shape(op) == UNIFORM else code.of(type)
            result = code.variable(ir.Constant(type, None))
        if len(op.arrays) == 1:
            self._within(op.arrays[0], op, mask, result)
            return result and builder.load(result)
        pointer, strays = values.whole(op.operands[0]), mask
        centred = builder.add(pointer, filled(pointer.type, 2 ** (ORIGIN_BITS - 1)))
        home = builder.and_(centred, filled(pointer.type, -(2**ORIGIN_BITS)))
        for array in op.arrays:
            is_here = builder.icmp_signed("==", home, filled(home.type, array.origin))
            lanes = code.lanes_where(is_here, mask)
            strays = builder.xor(strays, lanes)
            with builder.if_then(code.any(lanes)), values.branch():
                others = result and builder.load(result)
                self._within(array, op, lanes, result)
                if result and values.shape(op) != UNIFORM:
                    builder.store(
                        builder.select(code.spread(lanes), builder.load(result), others), result
                    )
        with self._worker.first_of(strays) as (_, thread):
            self._worker.fail("outside", op, thread)
        return result and builder.load(result)

    def _within(self, array: Array, op: Op, mask: Any, result: Any) -> None:
        code, builder, values = self._code, self._builder, self._values
        extent, pointer = self._extents[array], op.operands[0]
        room = code.intrinsic("usub.sat", extent.nbytes, I64(op.nbytes - 1))
        stride = values.shape(pointer).stride

        def scattered() -> None:
            offsets = builder.sub(values.vector(pointer), code.splat(extent.origin))
            bad = code.lanes_where(builder.icmp_unsigned(">=", offsets, code.splat(room)), mask)
            with self._worker.first_of(bad) as (_, thread):
                self._worker.fail("outside", op, thread)
            self._move(array, op, offsets, None, mask, result)

        if stride is None:
            scattered()
            return
        start, holds = values.line(pointer)
        offset = builder.sub(start, extent.origin)
        is_line = all_of(builder, [holds, *self._ends_below(offset, pointer, room)])
        with builder.if_else(is_line, likely=True) as (in_line, otherwise):
            with in_line, values.branch():
                self._move(array, op, offset, stride, mask, result)
            with otherwise, values.branch():
                if values.shape(pointer) == UNIFORM:
                    thread = builder.add(self._worker.first_thread, code.first_lane(mask))
                    self._worker.fail("outside", op, thread)
                else:
                    scattered()

    def _move(
        self, array: Array, op: Op, offset: Any, stride: int | None, mask: Any, result: Any
    ) -> None:
        """`offset` is lane 0's, or with no `stride` a vector."""
        code, builder, start = self._code, self._builder, self._extents[array].start
        self._watch.access(op, array, offset, stride, mask)
        if array.space == "local":
            assert array.nbytes
            # Where it can be done, threads' elements alternate, so that they load as one vector.
            sizes = {each.nbytes for each in self._graph.accesses_to(array)}
            scale, step = (self._owners, op.nbytes) if len(sizes) == 1 else (1, array.nbytes)
            if self._owners > code.lanes:
                start = code.at(start, self._worker.first_thread, step)
            offset = builder.mul(offset, filled(offset.type, scale))
            if stride is None:
                offset = builder.add(offset, code.steps(I64, step))
            else:
                stride = stride * scale + step
        if stride is not None:
            start, offset = builder.gep(start, [offset]), code.steps(I64, stride)
        if array.space == "global" and stride == op.nbytes:
            # Tiles of a 2-D array read too many rows at once for the CPU to see what comes next.
            ahead, is_write = code.at(start, PREFETCH_BYTES), I32(int(op.name != "load"))
            code.call("llvm.prefetch.p0", ir.VoidType(), ahead, is_write, I32(3), I32(1))
        is_unknown = self._values.shape(op.operands[0]).stride is None
        if op.name == "store":
            store = transfers.store_unknown if is_unknown else transfers.store
            store(code, self._values.whole(op.operands[1]), start, offset, stride, mask)
            return
        if op.name == "load":
            load = transfers.load_unknown if is_unknown else transfers.load
            value = load(code, result.type.pointee, start, offset, stride, mask)
        else:
            operands = [self._values.vector(each) for each in op.operands[1:]]
            value = atomics.apply(code, op, array, start, offset, stride == 0, mask, operands)
        builder.store(value, result)
