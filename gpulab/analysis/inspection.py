"""`inspect`: what a kernel or a shader compiles to, what is wrong with it, and what bounds it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from inspect import getsourcelines
from types import FunctionType
from typing import TYPE_CHECKING, Any

from gpulab.analysis import mistakes, roofline
from gpulab.analysis.architectures import Architecture, Occupancy, architecture_named
from gpulab.analysis.bench import Bench
from gpulab.analysis.jobs import Job, UnknownGrid
from gpulab.analysis.listing import Line, Listing, Place
from gpulab.analysis.mistakes import Mistake
from gpulab.analysis.roofline import Roofline, Work
from gpulab.analysis.scenes import Scene
from gpulab.backends import discovery
from gpulab.backends.contract import Device, Grid
from gpulab.backends.cuda_toolkit import toolkit_problem
from gpulab.compiler import numba_cuda
from gpulab.compiler.simt.graph import WARP
from gpulab.compiler.simt.sites import is_numbas
from gpulab.compiler.simt.worker import MOST_THREADS
from gpulab.errors import ArgumentTypeError, CompileError, KernelError, RaceError
from gpulab.images.animations import Animation
from gpulab.images.parameters import whole_number
from gpulab.interrupts import uninterrupted
from gpulab.kernels.grids import as_written
from gpulab.tables import Tabular

if TYPE_CHECKING:
    from gpulab.backends.cuda import CudaCode
    from gpulab.widgets.plots import Plot

USUAL_GPU = "H100"
_SUSPECTS = {
    "float64": "its float64",
    "spill": "its spills",
    "local array": "its local array",
    "uncoalesced": "its uncoalesced access",
    "bank conflict": "its bank conflicts",
    "small grid": "its small grid",
    "partial warp": "its partial warps",
}


@dataclass(frozen=True, repr=False)
class Inspection(Tabular):
    """The code is for `architecture`. The `roofline` is from the device that ran it.

    `notes` say why a part is missing.
    """

    name: str
    launch: Grid
    _gpu: Architecture
    _code: "CudaCode"
    _listing: Listing
    _start: Place
    mistakes: tuple[Mistake, ...] = ()
    roofline: Roofline | None = None
    notes: tuple[str, ...] = ()

    architecture = property(lambda self: self._gpu.name)
    ptx = property(lambda self: self._code.ptx)
    registers = property(lambda self: self._listing.registers, doc="For each thread.")
    spill_bytes = property(lambda self: self._listing.spill_bytes, doc="Stored by the code.")
    local_bytes = property(lambda self: self._listing.local_bytes, doc="Spills and local arrays.")

    @property
    def shared_bytes(self) -> int:
        """For each block, static and dynamic."""
        return self._listing.shared_bytes + self.launch.shared_bytes

    @cached_property
    def sass(self) -> str:
        return "\n".join("    " * bool(each.name) + each.text for each in self._listing.sass)

    @cached_property
    def lines(self) -> tuple[Line, ...]:
        """The lines of Python that became instructions, with those."""
        return self._listing.lines()

    @cached_property
    def mix(self) -> dict[str, int]:
        """How many SASS instructions of each kind the code holds. A loop's count once."""
        return self._listing.mix()

    def occupancy_at(self, threads: int) -> Occupancy:
        threads = whole_number("threads", threads, 1, MOST_THREADS)
        return self._gpu.occupancy(threads, self.registers, self.shared_bytes)

    @property
    def occupancies(self) -> tuple[Occupancy, ...]:
        return tuple(map(self.occupancy_at, range(WARP, MOST_THREADS + 1, WARP)))

    @property
    def occupancy(self) -> float:
        """The share of a multiprocessor's warps that the launch's blocks can fill."""
        return self.occupancy_at(math.prod(self.launch.threads)).share

    @property
    def _title(self) -> str:
        return f"{self.name}[{as_written(self.launch.blocks)}, {as_written(self.launch.threads)}]"

    def _facts(self) -> dict[str, str]:
        now = self.occupancy_at(math.prod(self.launch.threads))
        spills = f"{self.spill_bytes:,} bytes of spills" if self.spill_bytes else "no spills"
        held = f"{now.blocks} block{'s' * (now.blocks != 1)} on a multiprocessor"
        return {
            "Launch": f"{self._title}, compiled for {self.architecture} ({self._gpu.gpu})",
            "Resources": f"{self.registers} registers a thread, {spills}, "
            f"{self.shared_bytes:,} bytes of shared memory a block",
            "Occupancy": f"{now.share:.0%}: {held}" + f", limited by {now.limit}" * (now.share < 1),
            **(self.roofline._rows() if self.roofline else {}),
        }

    def _rows(self) -> dict[str, str]:
        mix = ", ".join(f"{count} {kind}" for kind, count in self.mix.items())
        return self._facts() | ({"Instructions": mix} if mix else {})

    def __str__(self) -> str:
        found = [f"{each}\n    {each.source}".rstrip() for each in self.mistakes]
        return "\n".join(
            [super().__str__(), *(found or ["None of the usual mistakes."]), *self.notes]
        )

    def __repr__(self) -> str:
        return f"<Inspection of {self.name}>"

    def plot(self) -> "Plot":
        """The instruction mix, occupancy against block size, and the roofline."""
        with uninterrupted():
            from gpulab.widgets.charts import overview

        return overview(self)

    def _repr_html_(self) -> str:
        with uninterrupted():
            from gpulab.widgets.inspection_page import page

        return page(self)


def _gpu_for(architecture: Any, device: Device) -> Architecture:
    if architecture is not None:
        gpu = architecture_named(architecture)
    elif device.target == "cuda":
        gpu = architecture_named(device.architecture)
        gpu = replace(gpu, gpu=device.name, multiprocessors=device.compute_units)
    else:
        gpu = architecture_named(USUAL_GPU)
    if problem := toolkit_problem():
        raise CompileError(f"inspect needs NVIDIA's compiler, though no GPU. {problem}")
    return gpu


def _start_of(function: FunctionType) -> Place:
    """Its `def`, which decorators may stand above."""
    file, first = function.__code__.co_filename, function.__code__.co_firstlineno
    try:
        lines = getsourcelines(function.__code__)[0]
    except OSError:
        lines = []
    return Place(
        file, first + next((n for n, line in enumerate(lines) if re.match(r"\s*def ", line)), 0)
    )


def _with_mistakes(found: Inspection, more: Sequence[Mistake]) -> Inspection:
    resident = found.occupancy_at(math.prod(found.launch.threads))
    everything = [
        *more,
        *mistakes.spills(found._listing, found._start),
        *mistakes.launch_shape(found.launch, found._gpu, resident.blocks, found._start),
    ]
    return replace(found, mistakes=tuple(everything))


def _suspects(found: Inspection, device: Device) -> list[str]:
    """Most mistakes cost nothing on the CPU."""
    kinds = _SUSPECTS.keys() if device.type == "gpu" else {"uncoalesced"}
    return [*dict.fromkeys(_SUSPECTS[each.kind] for each in found.mistakes if each.kind in kinds)]


def _of_scene(scene: Scene, gpu: Architecture, device: Device, measure: bool) -> Inspection:
    with uninterrupted():
        from gpulab.compiler.targets import cuda
        from gpulab.compiler.targets.scalars import FIRST_MARKED_LINE

    formula = scene.formula
    kernel = cuda.compile_pixels(formula.program, formula.argument_types, gpu.name, lineinfo=True)

    def locate(places: list[Place]) -> Place | None:
        marked = (
            each.line - FIRST_MARKED_LINE for each in places if each.line >= FIRST_MARKED_LINE
        )
        return next((Place(*formula.program.places[number]) for number in marked), None)

    grid, listing = (
        kernel.grid(gpu.multiprocessors, *scene.size, 1),
        Listing(kernel.code, gpu, locate),
    )
    start = _start_of(scene.formulas.function)
    found = _with_mistakes(Inspection(formula.name, grid, gpu, kernel.code, listing, start), ())
    if not measure:
        return found
    with device.use() as queue:
        work, (launch, _) = scene.work(device, queue), scene.bind(device, queue)
        point = roofline.measure(formula.name, device, work, launch, _suspects(found, device))
    return replace(found, roofline=point)


def _of_job(job: Job, gpu: Architecture, device: Device, measure: bool) -> Inspection:
    name, variant, cpu = job.variants.name, job.variant, discovery.device("cpu")
    code = numba_cuda.compile_for_gpu(variant.source, variant.signature, gpu.name, lineinfo=True)
    start = _start_of(variant.source.function)

    def locate(places: list[Place]) -> Place | None:
        """Numba gives its own set-up the line of the first decorator."""
        own = next((each for each in places if not is_numbas(each.file)), None)
        first = variant.source.function.__code__.co_firstlineno
        return start if own == (start.file, first) else own

    listing, notes, work = Listing(code, gpu, locate), [], None
    scalars = mistakes.python_floats(job.variants.names, job.arguments)
    more = list(mistakes.float64(listing, job.parts, scalars))
    more += mistakes.local_arrays(listing, job.graph) if job.graph else ()
    with cpu.use() as queue:
        host = Bench(job.parts, cpu, queue)
        try:
            job = job.with_a_grid(host)
        except UnknownGrid as error:
            notes.append(f"Its accesses and its time are unknown. {error}")
        if job.grid and job.graph:
            fault = job.fault(host, job.grid, thoroughly=True)
            try:
                if fault and not isinstance(fault, RaceError):
                    raise fault
                report, scale = job.count(host)
                work = Work.of_kernel(report, scale, job.parts)
                more += mistakes.access_patterns(report, scale)
            except KernelError as error:
                fault = error
                notes.append("It was not timed, because of its fault.")
            if fault:
                lines = [int(line) for line in re.findall(r"line (\d+)", str(fault))]
                more.insert(
                    0, Mistake("fault", str(fault), start.file, (lines or [start.line])[-1])
                )
        elif job.grid:
            notes.append("Its accesses and operations are not counted: the CPU cannot run it.")
        del host
    grid = job.grid or Grid((1, 1, 1), job.block_shapes()[0])
    found = _with_mistakes(Inspection(name, grid, gpu, code, listing, start, notes=(*notes,)), more)
    if not job.grid:
        return replace(found, mistakes=tuple(m for m in found.mistakes if m.kind != "small grid"))
    if not (measure and work):
        return found
    with device.use() as queue:
        launch = Bench(job.parts, device, queue).bind(variant, job.parts, grid)
        point = roofline.measure(name, device, work, launch, _suspects(found, device))
    return replace(found, roofline=point)


def inspect(
    subject: Any,
    /,
    *arguments: Any,
    architecture: Any = None,
    device: str | Device | None = None,
    measure: bool = True,
    **options: Any,
) -> Inspection:
    """Look into a kernel with its arguments, or into a shader with the options of `render`.

    Give a launch as `kernel[grid, block]` or by `grid=` and `block=`; otherwise one that covers
    the arrays is chosen. It runs on copies of the arrays. `architecture`, such as "sm_75" or "T4",
    needs no GPU; by default it is that of `device`, or else an H100's. With `measure` false, there
    is no roofline.
    """
    if isinstance(subject, Animation):
        if arguments:
            raise ArgumentTypeError("A shader's size, t and controls are given by name.")
        place = discovery.device(device)
        found = _of_scene(Scene(subject, options), _gpu_for(architecture, place), place, measure)
    else:
        job = Job.of(subject, arguments).with_launch(**options)
        place = job.device(device)
        found = _of_job(job, _gpu_for(architecture, place), place, measure)
    problem = found._listing.problem
    return replace(found, notes=(*found.notes, problem)) if problem else found
