"""What each NVIDIA architecture's multiprocessor holds, and so how many warps fit on one."""

import re
from dataclasses import dataclass
from typing import Any

from gpulab.compiler.simt.graph import WARP
from gpulab.errors import ArgumentError

REGISTERS, REGISTER_UNIT, SCHEDULERS = 2**16, 256, 4


@dataclass(frozen=True)
class Occupancy:
    """What a multiprocessor holds of blocks of `threads` threads, and the `limit` that it meets."""

    threads: int
    blocks: int
    warps: int
    share: float  # of the warps that it has room for
    limit: str


@dataclass(frozen=True)
class Architecture:
    """`gpu` is one that has it, with that many `multiprocessors`."""

    number: int
    most_warps: int
    most_blocks: int
    shared_kib: int
    gpu: str
    multiprocessors: int

    @property
    def name(self) -> str:
        return f"sm_{self.number}"

    @property
    def reserved_bytes(self) -> int:
        """Of shared memory, which the driver takes for each block."""
        return 1024 if self.number >= 80 else 0

    def occupancy(self, threads: int, registers: int, shared_bytes: int) -> Occupancy:
        """Registers and shared memory are handed out in units, and registers by scheduler."""
        warps, unit = -(-threads // WARP), 128 if self.number >= 80 else 256
        for_a_warp = _rounded_up(max(registers, 1) * WARP, REGISTER_UNIT)
        schedulers = 2 if self.number == 60 else SCHEDULERS
        by_registers = REGISTERS // schedulers // for_a_warp * schedulers // warps
        can_launch = _rounded_up(warps, SCHEDULERS) * for_a_warp <= REGISTERS
        shared = _rounded_up(shared_bytes + self.reserved_bytes, unit)
        limits = {
            "warp slots": self.most_warps // warps,
            "block slots": self.most_blocks,
            "registers": by_registers * can_launch,
            "shared memory": 1024 * self.shared_kib // max(shared, 1),
        }
        limit = min(limits, key=limits.__getitem__)
        resident = limits[limit] * warps
        return Occupancy(threads, limits[limit], resident, resident / self.most_warps, limit)


def _rounded_up(amount: int, unit: int) -> int:
    return -(-amount // unit) * unit


ARCHITECTURES = [
    Architecture(50, 64, 32, 64, "GTX 750 Ti", 5),
    Architecture(52, 64, 32, 96, "GTX 980", 16),
    Architecture(60, 64, 32, 64, "P100", 56),
    Architecture(61, 64, 32, 96, "GTX 1080", 20),
    Architecture(70, 64, 32, 96, "V100", 80),
    Architecture(75, 32, 16, 64, "T4", 40),
    Architecture(80, 64, 32, 164, "A100", 108),
    Architecture(86, 48, 16, 100, "RTX 3090", 82),
    Architecture(87, 48, 16, 164, "AGX Orin", 16),
    Architecture(89, 48, 24, 100, "RTX 4090", 128),
    Architecture(89, 48, 24, 100, "L4", 58),
    Architecture(90, 64, 32, 228, "H100", 132),
    Architecture(90, 64, 32, 228, "H200", 132),
    Architecture(100, 64, 32, 228, "B200", 148),
    Architecture(103, 64, 32, 228, "B300", 148),
    Architecture(110, 48, 24, 228, "AGX Thor", 20),
    Architecture(120, 48, 24, 100, "RTX 5090", 170),
    Architecture(121, 48, 24, 100, "GB10", 48),
]


def architecture_named(given: Any) -> Architecture:
    """By "sm_90", "9.0", (9, 0), or the name of a GPU in the table."""
    key = re.sub(r"[\W_]|nvidia|geforce|tesla", "", str(given).lower())
    for each in ARCHITECTURES:
        spellings = (f"{prefix}{each.number}" for prefix in ("", "sm", "compute"))
        if key in (*spellings, each.gpu.replace(" ", "").lower()):
            return each
    known = ", ".join(f"{each.name} ({each.gpu})" for each in ARCHITECTURES)
    raise ArgumentError(f"architecture is {given!r}. These are known: {known}.")
