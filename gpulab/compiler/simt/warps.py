"""Shuffles, votes and `syncwarp`, for gangs that are whole warps.

Usually all the lanes that a mask names are there. If not, as when both arms of a branch shuffle,
each lane posts its value and pauses, and between rounds those whose company is complete are served.
"""

from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from gpulab.compiler.simt.graph import WARP, Op
from gpulab.compiler.simt.values import Values
from gpulab.compiler.simt.vectors import Vectors, filled, is_vector, scalar_type
from gpulab.compiler.simt.worker import MOST_THREADS, Worker
from gpulab.compiler.targets.instructions import I32, I64
from gpulab.compiler.targets.native import has_feature

_KINDS = ("sync", "index", "up", "down", "xor", "ballot", "match")  # only like meets like


class Warps:
    def __init__(self, worker: Worker, values: Values) -> None:
        self._worker, self._values = worker, values
        self._code, self._builder = worker.code, worker.builder
        masks = (worker.reserve(4 * MOST_THREADS // WARP) for _ in range(3))
        self._alive, self._posted, self._served = masks
        self._wishes, self._offers, self._seen = (
            worker.reserve(8 * MOST_THREADS) for _ in range(3)
        )
        self._company = self._code.slot(I32)  # the lanes that are at the exchange
        self._sources = {
            type: self._code.slot(self._code.of(scalar_type(type))) for type in ("i32", "i64")
        }

    def _of_warp(self, masks: Any, first: Any = None) -> Any:
        first = self._worker.first_thread if first is None else first
        return self._code.at(masks, self._builder.lshr(first, I32(5)), 4)

    def _of_lanes(self, words: Any, first: Any = None) -> Any:
        return self._code.at(words, self._worker.first_thread if first is None else first, 8)

    def begin_block(self, masks: Any) -> None:
        cgutils.raw_memcpy(self._builder, self._alive, masks, I64(MOST_THREADS // WARP), 4)
        self._worker.clear(self._posted, 4 * MOST_THREADS // WARP)

    def end(self, mask: Any) -> None:
        self._code.add_to(self._of_warp(self._alive), self._builder.neg(mask))

    def alive(self, first: Any = None) -> Any:
        return self._code.get(I32, self._of_warp(self._alive, first))

    def absent(self, pause: Op, mask: Any) -> Any:
        """Test whether lanes are missing. If none is, the exchange has all that it needs."""
        code, builder = self._code, self._builder
        members, value = pause.operands
        builder.store(mask, self._company)
        builder.store(self._values.vector(value), self._sources[value.type])
        named, away = self._values.whole(members), builder.and_(self.alive(), builder.not_(mask))
        missing = builder.and_(named, code.splat(away) if is_vector(named.type) else away)
        return code.any(
            code.lanes_where(builder.icmp_signed("!=", missing, filled(missing.type, 0)), mask)
        )

    def post(self, pause: Op, mask: Any) -> None:
        code, builder = self._code, self._builder
        members, value = (
            builder.zext(self._values.vector(each), code.of(I64)) for each in pause.operands
        )
        wish = builder.or_(members, filled(members.type, _KINDS.index(pause.data) << WARP))
        code.put_lanes(wish, self._of_lanes(self._wishes), mask)
        code.put_lanes(value, self._of_lanes(self._offers), mask)
        code.add_to(self._of_warp(self._posted), mask)

    def serve(self, threads: Any) -> Any:
        """Gives whether anyone was served."""
        code, builder = self._code, self._builder
        anyone = code.variable(I32(0))
        with cgutils.for_range_slice(builder, I32(0), threads, I32(WARP)) as (first, _):
            posted, served = (
                code.get(I32, self._of_warp(self._posted, first)),
                code.variable(I32(0)),
            )
            wishes = self._of_lanes(self._wishes, first)
            with code.each_lane(posted) as lane:
                wish = code.get(I64, code.at(wishes, lane, 8))
                is_alike = builder.icmp_signed(
                    "==", code.get(code.of(I64), wishes), code.splat(wish)
                )
                named = builder.and_(builder.trunc(wish, I32), self.alive(first))
                missing = builder.and_(named, builder.not_(code.lanes_where(is_alike, posted)))
                code.add_to(
                    served, builder.shl(builder.zext(builder.not_(code.any(missing)), I32), lane)
                )
            served = builder.load(served)
            code.put(served, self._of_warp(self._served, first))
            code.put(builder.xor(posted, served), self._of_warp(self._posted, first))
            offers = code.get(code.of(I64), self._of_lanes(self._offers, first))
            code.put(offers, self._of_lanes(self._seen, first))
            builder.store(builder.or_(builder.load(anyone), served), anyone)
        return code.any(builder.load(anyone))

    def wished_by(self, thread: Any) -> Any:
        return self._code.get(I32, self._of_lanes(self._wishes, thread))

    def collect(self, pause: Op) -> Any:
        """After a pause, give the lanes of the warp that were served."""
        code, builder, source = self._code, self._builder, self._sources[pause.operands[1].type]
        seen = code.get(code.of(I64), self._of_lanes(self._seen))
        builder.store(builder.trunc(seen, source.type.pointee), source)
        builder.store(served := code.get(I32, self._of_warp(self._served)), self._company)
        return served

    def result(self, op: Op) -> Any:
        code, builder = self._code, self._builder
        source, company = (
            builder.load(self._sources[op.operands[1].type]),
            builder.load(self._company),
        )
        if op.data in ("index", "up", "down", "xor"):
            present = builder.select(code.spread(company), source, filled(source.type, 0))
            return self._shuffle(op.data, present, op.operands[2])
        if op.data in ("ballot", "noes"):
            is_counted = builder.icmp_signed(
                "!=" if op.data == "ballot" else "==", source, filled(source.type, 0)
            )
            company = code.lanes_where(is_counted, company)
        members = self._values.whole(op.operands[0])
        if op.data in ("match", "sync") or is_vector(members.type):
            members, company = code.splat(members), code.splat(company)
        if op.data == "match":
            company = builder.and_(
                company, code.outlined("match", code.of(I32), _match, source, pure=True)
            )
        return builder.and_(members, company)

    def _shuffle(self, how: str, source: Any, operand: Op) -> Any:
        code = self._code
        if operand.name == "constant":
            places = [_source_lane(how, lane, operand.data % WARP) for lane in range(WARP)]
            return code.shuffled(source, places)
        given = self._values.vector(operand)
        if has_feature("avx512f"):
            return _permute(how, code, source, given)
        return code.outlined(how, source.type, partial(_permute, how), source, given, pure=True)


def _source_lane(how: str, lane: int, given: int) -> int:
    place = {"index": given, "up": lane - given, "down": lane + given, "xor": lane ^ given}[how]
    return place if place in range(WARP) else lane


def _permute(how: str, code: Vectors, source: Any, given: Any) -> Any:
    builder, lanes = code.builder, code.steps(I32)
    places = builder.and_(given, filled(given.type, WARP - 1))
    if how != "index":
        places = {"up": builder.sub, "down": builder.add, "xor": builder.xor}[how](lanes, places)
        is_inside = builder.icmp_unsigned("<", places, filled(places.type, WARP))
        places = builder.select(is_inside, places, lanes)
    if has_feature("avx512f"):
        halves = range(WARP // 2), range(WARP // 2, WARP)
        low, high = (code.shuffled(source, half) for half in halves)
        name = "llvm.x86.avx512.vpermi2var.d.512"
        first, second = (
            code.call(name, low.type, low, code.shuffled(places, half), high) for half in halves
        )
        return code.shuffled(first, range(WARP), second)
    result = source
    for lane in map(I32, range(WARP)):
        value = builder.extract_element(source, builder.extract_element(places, lane))
        result = builder.insert_element(result, value, lane)
    return result


def _match(code: Vectors, source: Any) -> Any:
    builder, matches = code.builder, code.variable(ir.Constant(code.of(I32), None))
    with code.each_lane(I32(-1)) as lane:
        is_same = builder.icmp_signed(
            "==", source, code.splat(builder.extract_element(source, lane))
        )
        code.put(builder.bitcast(is_same, I32), code.at(matches, lane, 4))
    return builder.load(matches)
