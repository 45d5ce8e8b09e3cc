"""Reads compiled code: its instructions with their Python lines, and what it takes of a GPU."""

import linecache
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gpulab.analysis.architectures import Architecture

if TYPE_CHECKING:
    from gpulab.backends.cuda import CudaCode

# By the start of a SASS instruction's name. The first that fits counts.
_KINDS = {
    "global memory": r"LDG|STG|LD$|ST$|ATOMG|ATOM$|RED[G]?$|TEX|TLD|SU[LS]",
    "shared memory": r"LDS|STS|ATOMS",
    "local memory": r"LDL|STL",
    "special function": r"MUFU",
    "conversion": r"U?(F2[FI]|I2[FI]|FRND)",
    "float64": r"D(ADD|MUL|FMA|SETP|MNMX)",
    "move": r"U?MOV|U?LDC|S2U?R|CS2R|R2UR|[PR]2[PR]|IMAD\.MOV|HFMA2\.MMA",
    "warp and barrier": r"BAR|SHFL|VOTE|MATCH|REDUX|WARPSYNC|MEMBAR|FENCE|ERRBAR|CCTL",
    "float32": r"U?F",
    "float16": r"H",
    "branch": r"BR|BS|BMOV|CALL|RET|EXIT|JM|YIELD|SSY|SYNC|PBK|NANOSLEEP|DEPBAR",
    "integer": r"",
}


class Place(NamedTuple):
    file: str
    line: int

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).rstrip()


class Instruction(NamedTuple):
    """A label is one too, whose `name` is empty. `place` is None for gpulab's own code."""

    text: str
    place: Place | None

    @property
    def name(self) -> str:
        return "" if self.text.endswith(":") else re.sub(r"^@\S+ ", "", self.text).split()[0]

    @property
    def kind(self) -> str:
        """For SASS."""
        names = self.name, self.name.partition(".")[0]
        return next(k for k, start in _KINDS.items() if any(re.match(start, n) for n in names))


@dataclass(frozen=True)
class Line:
    """A line of Python, and what became of it."""

    file: str
    number: int
    source: str
    ptx: tuple[str, ...]
    sass: tuple[str, ...]


# Given the compiler's places for an instruction, the innermost first: the user's.
Locate = Callable[[list[Place]], Place | None]


class Listing:
    """Without nvdisasm, or for an architecture that it has dropped, `problem` says so."""

    def __init__(self, code: "CudaCode", architecture: Architecture, locate: Locate) -> None:
        self._locate = locate
        self.ptx = self._read_ptx(code.ptx)
        text, self.problem = _disassemble(code.cubin, architecture)
        self.sass = self._read_sass(text)
        self.registers = _most(r"(\d+) registers", code.log)
        self.local_bytes = _most(r"(\d+) (?:bytes )?(?:cumulative )?stack", code.log)
        self.spill_bytes = sum(map(int, re.findall(r"(\d+) bytes spill stores", code.log)))
        # A linker's figure, if there is one, has the driver's part in it from sm_90 on.
        linked = _most(r"(?m)^info.* (\d+) bytes smem", code.log)
        linked -= architecture.reserved_bytes * (architecture.number >= 90)
        self.shared_bytes = max(_most(r"(?m)^ptxas.* (\d+) bytes smem", code.log), linked)

    def _read_ptx(self, ptx: str) -> list[Instruction]:
        files = dict(re.findall(r'(?m)^\s*\.file\s+(\d+) "(.*)"', ptx))
        found: list[Instruction] = []
        place, depth = None, 0
        for line in (" ".join(each.split("//")[0].split()) for each in ptx.splitlines()):
            depth += line.count("{") - line.count("}")
            if line.startswith(".loc "):
                pairs = re.findall(r"(?:\.loc|inlined_at) (\d+) (\d+)", line)
                place = self._place([Place(files[file], int(n)) for file, n in pairs], place)
            elif line.startswith(".section"):
                break
            elif depth and re.match(r"[@a-z]|\$L__BB.*:$", line):
                found.append(Instruction(line.rstrip(";"), place))
        return found

    def _read_sass(self, sass: str) -> list[Instruction]:
        found: list[Instruction] = []
        place, places = None, list[Place]()
        for line in sass.splitlines():
            if pairs := re.findall(r'"(.*?)", line (\d+)', line):
                places += [Place(file, int(number)) for file, number in pairs]
            elif match := re.match(r"\s+/\*\w+\*/\s+\{?(.*?)\s*;|(\.L_\w+:)", line):
                place, places = self._place(places, place), []
                text = " ".join((match[1] or match[2]).split())
                if found and text == f"BRA `({found[-1].text[:-1]})":  # the padding begins
                    found.pop()
                elif text != "NOP":
                    found.append(Instruction(text, place))
        while found and not found[-1].name:
            found.pop()
        return found

    def _place(self, places: list[Place], before: Place | None) -> Place | None:
        """Line 0 marks what the compiler has merged from several."""
        return self._locate(places) if places and places[0].line else before

    def lines(self) -> tuple[Line, ...]:
        def at(place: Place, instructions: list[Instruction]) -> tuple[str, ...]:
            return tuple(each.text for each in instructions if each.place == place and each.name)

        places = sorted({each.place for each in self.ptx + self.sass if each.place})
        return tuple(
            Line(*each, each.source, at(each, self.ptx), at(each, self.sass)) for each in places
        )

    def mix(self) -> dict[str, int]:
        return dict(Counter(each.kind for each in self.sass if each.name).most_common())


def _most(pattern: str, log: str) -> int:
    return max(map(int, re.findall(pattern, log)), default=0)


def _disassemble(cubin: bytes, architecture: Architecture) -> tuple[str, str]:
    from cuda import pathfinder

    if not (program := pathfinder.find_nvidia_binary_utility("nvdisasm")):
        return "", "There is no SASS without nvdisasm. Run: pip install nvidia-cuda-nvdisasm"
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "kernel.cubin")).write_bytes(cubin)
        result = subprocess.run([program, "-c", "-gi", str(path)], capture_output=True, text=True)
    if result.returncode:
        return "", f"nvdisasm shows no SASS for {architecture.name}: {result.stderr.strip()}"
    return result.stdout, ""
