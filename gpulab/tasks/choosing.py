"""Turns `device=` into the devices for a job, and deals tasks out among them."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from gpulab.backends import discovery
from gpulab.backends.contract import Device, gigaflops_of
from gpulab.errors import ArgumentError, DeviceError, DeviceNotFoundError
from gpulab.tasks.task import Task

Choice = str | Device | Sequence[str | Device] | None
ALL = "all"


def is_all(choice: Choice) -> bool:
    return isinstance(choice, str) and choice.strip().lower() == ALL


def named(choice: Choice) -> list[Device]:
    """For any choice but "all". Text may list several, with commas."""
    given: Any = choice.split(",") if isinstance(choice, str) else choice
    if not (listed := given if isinstance(given, (list, tuple)) else [given]):
        raise ArgumentError('device is an empty list. Name some, or pass "all".')
    return [*map(discovery.device, listed)]


def _one_for_each_chip(devices: Sequence[Device]) -> list[Device]:
    """The best first."""
    firsts = {device.chip: device for device in reversed(devices)}
    return sorted(firsts.values(), key=lambda each: (each.type != "gpu", -each.rating, each.id))


def for_python(choice: Choice, job: str) -> list[Device]:
    devices = discovery.python_devices() if is_all(choice) else named(choice)
    for device in devices:
        discovery.target_of(device, job)
    return _one_for_each_chip(devices)


def for_opencl(choice: Choice) -> list[Device]:
    """A CUDA device or the CPU stands for the same chip as OpenCL offers it."""
    offered = [each for each in discovery.devices() if not each.target]
    if not offered:
        problems = [
            f"{each.name}: {each.problem}" for each in discovery.platforms() if each.problem
        ]
        text = "There is no OpenCL device. Install an OpenCL driver, such as PoCL."
        raise DeviceNotFoundError("\n".join([text, *(p for p in problems if "OpenCL" in p)]))
    if is_all(choice):
        return _one_for_each_chip(offered)
    if choice is None and not discovery.is_chosen():
        return _one_for_each_chip(offered)[:1]
    devices = []
    for device in named(choice):
        twins = [device] if device in offered else [e for e in offered if e.chip == device.chip]
        if not twins:
            able = ", ".join(map(str, offered))
            raise DeviceError(f"{device} has no OpenCL driver. These can run OpenCL C: {able}.")
        devices.append(twins[0])
    return _one_for_each_chip(devices)


class Dealer:
    """Picks the device on which a command's next task would finish soonest.

    Ratings say how the devices compare until each has run the command.
    """

    def __init__(self, devices: Sequence[Device]) -> None:
        self._devices = devices
        self._watched: dict[Device, deque[Task]] = {device: deque(maxlen=64) for device in devices}
        self._seconds: dict[Device, float] = {}

    def watch(self, task: Task) -> None:
        if len(watched := self._watched.get(task.device, deque())) < 64:
            watched.append(task)

    def soonest(self, loads: Mapping[Device, int]) -> Device:
        for device, watched in self._watched.items():
            while watched and watched[0]._is_through:
                if stages := watched.popleft().stages:
                    seconds = stages[-1].end - stages[0].start
                    self._seconds[device] = 0.7 * self._seconds.get(device, seconds) + 0.3 * seconds
        known = next(iter(self._seconds), self._devices[0])
        work = self._seconds.get(known, 1.0) * gigaflops_of(known.rating)

        def finish(device: Device) -> float:
            return (loads[device] + 1) * self._seconds.get(
                device, work / gigaflops_of(device.rating)
            )

        return min(self._devices, key=finish)
