"""Small additions to the LLVM IR that Numba made for a kernel."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from gpulab.compiler.targets.instructions import I32, I64

ENTRY, RESHAPE = "entry", "numba_attempt_nocopy_reshape"
LONGEST_WRITTEN_OUT, MOST_AXES = 16, 8


def add_entry(kernel: Any) -> None:
    """Numba's function gives a status, which tells of exceptions in Numba's own helpers."""
    result, *parameters = kernel.function_type.args
    entry = ir.Function(kernel.module, ir.FunctionType(ir.VoidType(), parameters), ENTRY)
    builder = ir.IRBuilder(entry.append_basic_block("start"))
    status = builder.call(kernel, [builder.alloca(result.pointee), *entry.args])
    with builder.if_then(builder.icmp_signed(">", status, I32(0))):
        failed = ir.Function(kernel.module, ir.FunctionType(ir.VoidType(), []), "gpulab.failed")
        builder.call(failed, [])
        builder.unreachable()
    builder.ret_void()


def clear_in_a_loop(builder: Any) -> None:
    """Numba clears a local array with one store, which LLVM would write out for each element."""
    entry = builder.function.entry_basic_block
    stores = (each for each in reversed(entry.instructions) if isinstance(each, ir.StoreInstr))
    store = next(each for each in stores if "_cudapy_lmem" in each.operands[1].name)
    zeros, array = store.operands
    if zeros.type.count > LONGEST_WRITTEN_OUT:
        signature = ir.FunctionType(ir.VoidType(), [array.type])
        clear = ir.Function(builder.module, signature, builder.module.get_unique_name("clear"))
        clear.linkage, inner = "internal", ir.IRBuilder(clear.append_basic_block())
        with cgutils.for_range(inner, I64(zeros.type.count)) as loop:
            inner.store(zeros.type.element(None), inner.gep(clear.args[0], [I64(0), loop.index]))
        inner.ret_void()
        entry.instructions[entry.instructions.index(store)] = ir.CallInstr(entry, clear, [array])


def reshape_module() -> str:
    """Numba takes this from a C file. It gives new strides, if the old are those of C order."""
    words = I64.as_pointer()
    signature = ir.FunctionType(I32, [I64, words, words, I64, words, words, I64, I32])
    function = ir.Function(ir.Module(), signature, RESHAPE)
    builder, (*old, itemsize, _) = ir.IRBuilder(function.append_basic_block()), function.args
    size = builder.alloca(I64)
    for is_new, (rank, shape, strides) in enumerate((old[:3], old[3:])):
        builder.store(itemsize, size)
        for axis in map(I64, reversed(range(MOST_AXES))):  # written out, so that it all folds away
            with builder.if_then(builder.icmp_signed("<", axis, rank)):
                length, step = builder.load(builder.gep(shape, [axis])), builder.load(size)
                stride = builder.gep(strides, [axis])
                builder.store(builder.mul(step, length), size)
                if is_new:
                    builder.store(step, stride)
                else:
                    differs = builder.icmp_signed("!=", builder.load(stride), step)
                    with builder.if_then(
                        builder.and_(differs, builder.icmp_signed(">", length, I64(1)))
                    ):
                        builder.ret(I32(0))
    builder.ret(
        builder.zext(builder.icmp_signed("<=", builder.or_(old[0], old[3]), I64(MOST_AXES)), I32)
    )
    return str(function.module)
