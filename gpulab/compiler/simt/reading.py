"""Turns the LLVM IR that Numba made for a kernel into a `Graph`."""

import re
from collections.abc import Mapping
from typing import Any

from llvmlite import binding as llvm

from gpulab.compiler.simt import calls, ordering
from gpulab.compiler.simt.fittings import ENTRY, RESHAPE, reshape_module
from gpulab.compiler.simt.graph import Array, Block, Graph, Op, constant, refusal
from gpulab.compiler.simt.marking import Lowered
from gpulab.compiler.simt.sites import Site
from gpulab.compiler.simt.syntax import Line, Unreadable, for_each_scalar, size_of, unescape
from gpulab.compiler.targets.native import run_passes

# They make registers of Numba's variables. None of them moves an access past a mark.
_PASSES = """always_inliner sroa instruction_combine sroa instruction_combine jump_threading
    sroa sccp instruction_combine simplify_cfg aggressive_dce instruction_combine simplify_cfg
    lower_switch loop_simplify lcssa global_dead_code_eliminate""".split()  # noqa: SIM905
_BINARY = "add sub mul sdiv udiv srem urem shl lshr ashr and or xor fadd fsub fmul fdiv".split()  # noqa: SIM905
_CASTS = "trunc zext sext fptrunc fpext fptosi fptoui sitofp uitofp".split()  # noqa: SIM905
_LABEL = r'(?:"[^"]*"|[-$.\w]+)'


def read(name: str, lowered: Lowered, arrays: Mapping[int, str]) -> Graph:
    """`arrays` names the parameters, by position, that point to the arguments' data."""
    reader = Reader(Graph(name), _inlined(lowered.modules), lowered.sites)
    try:
        reader.read_entry(arrays)
    except Unreadable as error:
        raise refusal(reader.graph, reader.site, str(error)) from None
    return reader.graph


def _with_attributes(text: str) -> str:
    """Helpers are inlined, and branches do not each get a copy of a barrier or a shuffle.

    In the text, because before 0.48 llvmlite's own call marks a function's result instead.
    """
    text = re.sub(r"(?m)^define internal .*\)( \w*unnamed_addr)?", r"\g<0> alwaysinline", text)
    return re.sub(r"(?m)^declare .*@nvvm\.(?!.*sreg).*\)", r"\g<0> convergent", text)


def _inlined(modules: list[str]) -> str:
    modules = modules + [reshape_module()] * any(RESHAPE in text for text in modules)
    with llvm.create_context() as context:
        # LLVM would upgrade NVIDIA's intrinsics, in a way that depends on its version.
        texts = (re.sub(r'(?m)^target .*|(?<=@")llvm\.(?=nvvm)', "", text) for text in modules)
        module, *others = [llvm.parse_assembly(text, context) for text in texts]
        for other in others:
            module.link_in(other)
        for function in module.functions:
            if not function.is_declaration and function.name != ENTRY:
                function.linkage = "internal"
        with module:
            module = llvm.parse_assembly(_with_attributes(str(module)), context)
        run_passes(module, _PASSES)
        with module:
            return str(module)


class Reader:
    def __init__(self, graph: Graph, text: str, sites: list[Site]) -> None:
        self.graph, self.sites, self._text = graph, sites, text
        self.site: Site | None = None
        self.block = Block()
        self._values: dict[str, Any] = {}
        self._dynamic: Array | None = None
        self._phis: list[tuple[Block, Any, Any, Line]] = []

    def add(self, name: str, type: str, *operands: Op, data: Any = None) -> Op:
        self.block.ops.append(Op(name, type, list(operands), data, self.site))
        return self.block.ops[-1]

    def pause(self, name: str, *operands: Op, data: Any = None) -> None:
        self.block.pause = Op(name, "void", list(operands), data, self.site)
        self.block.jump(after := Block(branch=self.block.branch))
        self.block = after

    def defines(self, function: str) -> bool:
        return bool(re.search(rf'(?m)^define .*@"?{re.escape(function)}"?\(', self._text))

    def _line(self, text: str) -> Line:
        return Line(text, self._named, self.add)

    def _named(self, name: str) -> Any:
        if name not in self._values:
            self._values[name] = self._pointer_to(self._global(name))
        return self._values[name]

    @staticmethod
    def _pointer_to(array: Array) -> Op:
        return Op("constant", "i64", data=array.origin, arrays=(array,))

    def _global(self, name: str) -> Array:
        found = re.search(rf"(?m)^{re.escape(name)} = (.*?)(global|constant) (.*)", self._text)
        if not found:
            raise Unreadable("functions cannot be kept in variables")
        line = self._line(found[3])
        nbytes = size_of(line.type())
        if found[2] == "constant":
            array = self.graph.add_array("constant", "a constant array", nbytes)
            array.contents = unescape(line.peek()) if line.peek()[0] == "c" else bytes(nbytes)
            return array
        if "addrspace(3)" not in found[1]:
            raise Unreadable(f"the global variable {name[1:]} is not covered")
        if nbytes:
            return self.graph.add_array("shared", "", nbytes)
        self._dynamic = self._dynamic or self.graph.add_array("shared", "")  # they all overlap
        return self._dynamic

    def read_entry(self, arrays: Mapping[int, str]) -> None:
        found = re.search(
            rf"(?ms)^define [^\n]*@{ENTRY}\((.*?)\)[^\n()]*\{{\n(.*?)^\}}", self._text
        )
        assert found
        for at, parameter in enumerate(found[1].split(", ") if found[1] else ()):
            value = Op("parameter", self._line(parameter).type(), data=at)
            self.graph.parameters.append(value)
            if at in arrays:
                value = self._pointer_to(self.graph.add_array("global", arrays[at]))
            self._values[parameter.split()[-1]] = value
        pieces = re.split(rf"(?m)^({_LABEL}):.*\n", found[2])[1:]
        texts = {f"%{label}": text for label, text in zip(pieces[::2], pieces[1::2], strict=True)}
        self._read_blocks(texts)
        ordering.arrange(self.graph)

    def _read_blocks(self, texts: dict[str, str]) -> None:
        following = {
            label: re.findall(rf"label (%{_LABEL})", text) for label, text in texts.items()
        }
        starts = {label: Block() for label in texts}
        labels: dict[Block, str] = {}
        sites: dict[Block, Site | None] = {}
        for label in ordering.reverse_postorder(next(iter(texts)), following.__getitem__):
            self.block = block = starts[label]
            self.site = sites[block.sources[-1]] if block.sources else None
            branches = {source.branch for source in block.sources}
            block.branch = branches.pop() if len(branches) == 1 else None
            for text in filter(str.strip, texts[label].splitlines()):
                self._instruction(self._line(text))
            if len(set(following[label])) < 2:
                self.block.condition = None
            for target in dict.fromkeys(following[label]):
                self.block.jump(starts[target])
                if "@gpulab.failed" in texts[target]:  # each way there has its own line
                    failing = self.block.insert_before(starts[target])
                    failing.ops.append(Op("raise", "void", data="inside Numba", site=self.site))
                    labels[failing], sites[failing] = label, self.site
            labels[self.block], sites[self.block] = label, self.site
        for block, type, phis, line in self._phis:
            incoming = {}
            while line.accept("["):
                value = line.value(type)
                line.accept(",")
                incoming[line.take()] = value
                line.skip_past("]")
                line.accept(",")
            values = [incoming[labels[source]] for source in block.sources]
            for_each_scalar(
                type, lambda _, __, phi, *each: phi.operands.extend(each), phis, *values
            )
        self.graph.blocks = [next(iter(starts.values()))]

    def _instruction(self, line: Line) -> None:
        target = line.take() if line.peek(1) == "=" else ""
        line.accept("=")
        line.accept("tail")
        self._values[target] = self._result(line.take(), line)

    def _result(self, name: str, line: Line) -> Any:
        if name in (*_BINARY, "frem", "icmp", "fcmp"):
            return self._binary(name, line)
        match name:
            case "br" if line.peek() == "i1":
                self.block.condition = line.operand()
            case "br" | "ret" | "unreachable":
                pass
            case "phi":
                type = line.type()
                phis = for_each_scalar(type, self._phi)
                self._phis.append((self.block, type, phis, line))
                return phis
            case "call":
                return calls.translate(self, line)
            case "select":
                condition, type = line.operand(), line.type()
                values = line.value(type), line.operand()
                return for_each_scalar(
                    type, lambda kind, _, *both: self.add(name, kind, condition, *both), *values
                )
            case "fneg":
                value = line.operand()
                return self.add("fneg", value.type, value)
            case "freeze":
                return line.operand()
            case _ if name in (*_CASTS, "bitcast", "addrspacecast", "ptrtoint", "inttoptr"):
                value, type = line.operand(), line.type()
                if name in ("ptrtoint", "inttoptr"):
                    name = "trunc" if name == "ptrtoint" else "zext"
                return value if value.type == type else self.add(name, type, value)
            case "extractvalue" | "insertvalue":
                return self._member(line, name == "insertvalue")
            case _:
                return self._memory(name, line)
        return None

    def _phi(self, type: str, offset: int) -> Op:
        self.block.phis.append(Op("phi", type))
        return self.block.phis[-1]

    def _binary(self, name: str, line: Line) -> Op:
        word = ""
        while not re.fullmatch(r"i\d+|float|double|ptr|half|bfloat|<", line.peek()):
            word = line.take()
        first = line.operand()
        operands = first, line.value(first.type)
        if name.endswith("cmp"):
            return self.add(name, "i1", *operands, data=word)
        if name == "frem":
            return self.add("libm", first.type, *operands, data="fmod")
        if name in ("fadd", "fsub") and (fused := self._fused(name, *operands)):
            return fused
        return self.add("add" if word == "disjoint" else name, first.type, *operands)

    def _fused(self, name: str, first: Op, second: Op) -> Op | None:
        """A product and a sum as one operation, as NVIDIA's compiler makes them."""
        if first.name == "fmul":
            terms, negated = [*first.operands, second], 2
        elif second.name == "fmul":
            terms, negated = [*second.operands, first], 0
        else:
            return None
        if name == "fsub":
            terms[negated] = self.add("fneg", first.type, terms[negated])
        return self.add("llvm", first.type, *terms, data="fma")

    @staticmethod
    def _member(line: Line, inserts: bool) -> Any:
        whole, part = line.operand(), line.operand() if inserts else None
        path = []
        while line.accept(",") and line.peek().isdigit():
            path.append(int(line.take()))
        result = level = [whole]
        at = 0
        for index in path:
            level[at] = list(level[at])
            level, at = level[at], index
        if not inserts:
            return level[at]
        level[at] = part
        return result[0]

    def at(self, pointer: Op, offset: int) -> Op:
        return self.add("add", "i64", pointer, constant(offset)) if offset else pointer

    def _memory(self, name: str, line: Line) -> Any:
        match name:
            case "alloca":
                nbytes = size_of(line.type())
                if line.accept(",") and line.peek() != "align":
                    nbytes *= line.operand().data or 1
                local = self.graph.add_array("local", "a local array", nbytes)
                return self._pointer_to(local)
            case "getelementptr":
                return line.address()
            case "load":
                type, pointer = line.type(), line.operand()
                return for_each_scalar(
                    type, lambda kind, offset: self.add(name, kind, self.at(pointer, offset))
                )
            case "store":
                type = line.type()
                value, pointer = line.value(type), line.operand()
                return for_each_scalar(
                    type,
                    lambda _, at, part: self.add(name, "void", self.at(pointer, at), part),
                    value,
                )
            case "atomicrmw":
                how, pointer, value = line.take(), line.operand(), line.operand()
                return self.add("atomic", value.type, pointer, value, data=how)
            case "cmpxchg":
                pointer, expected, value = line.operand(), line.operand(), line.operand()
                old = self.add("atomic", value.type, pointer, value, expected, data="cas")
                return [old, self.add("icmp", "i1", old, expected, data="eq")]
        raise Unreadable(f"LLVM's {name} instruction is not covered")
