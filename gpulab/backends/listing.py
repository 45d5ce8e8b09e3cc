"""Lists of platforms and devices that print as text, and as a table in a notebook."""

from collections.abc import Callable, Iterable
from html import escape

from gpulab.backends.contract import Device, Platform


def _size(nbytes: int | None) -> str:
    if nbytes is None:
        return "n/a"
    return f"{nbytes / 2**30:.1f} GiB" if nbytes >= 2**30 else f"{nbytes / 2**10:,.0f} KiB"


def _work_group(device: Device) -> str:
    if device.max_work_item_sizes is None:
        return "n/a"
    return f"{device.max_work_group_size} ({'×'.join(map(str, device.max_work_item_sizes))})"


def _rating(device: Device) -> str:
    measured = device.measured_gigaflops
    return f"{device.rating} ({f'{measured:,.0f} GFLOP/s measured' if measured else 'estimated'})"


_PROPERTIES: dict[str, Callable[[Device], object]] = {
    "Type": lambda device: device.type,
    "Compute units": lambda device: device.compute_units,
    "Clock": lambda device: f"{device.clock_mhz} MHz" if device.clock_mhz else "unknown",
    "Memory": lambda device: _size(device.memory_bytes),
    "Local memory": lambda device: _size(device.local_memory_bytes),
    "Work-group limit": _work_group,
    "Driver": lambda device: f"{device.driver}, {device.architecture}",
    "Rating": _rating,
}


def _row(cells: Iterable[object], tag: str = "td", span: int = 1) -> str:
    start = f'<{tag} colspan="{span}" style="text-align:left">'
    return f"<tr>{''.join(f'{start}{escape(str(cell))}</{tag}>' for cell in cells)}</tr>"


def _device_row(device: Device) -> str:
    return _row([device.id, device.name, *(show(device) for show in _PROPERTIES.values())])


def _table(rows: Iterable[str]) -> str:
    head = _row(["Id", "Name", *_PROPERTIES], "th")
    opening = '<table style="table-layout:auto">'
    return f"{opening}<thead>{head}</thead><tbody>{''.join(rows)}</tbody></table>"


def _device_lines(device: Device) -> list[str]:
    properties = [f"    {label:<18}{show(device)}" for label, show in _PROPERTIES.items()]
    return [f"  {device.id}  {device.name}", *properties]


def _printable(lines: Iterable[str]) -> str:
    """Drivers choose the names, and must not be able to steer the terminal."""
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)


class DeviceList(list[Device]):
    def __str__(self) -> str:
        return _printable(line for device in self for line in _device_lines(device))

    def _repr_html_(self) -> str:
        return _table(map(_device_row, self))


class PlatformList(list[Platform]):
    def __str__(self) -> str:
        lines = []
        for platform in self:
            lines.append(platform.name)
            for device in platform.devices:
                lines += _device_lines(device)
            if problem := platform.problem:
                lines += [f"  {problem.step} failed. {problem.cause}", f"  {problem.remedy}"]
        return _printable(lines)

    def __repr__(self) -> str:
        return f"<Platforms: {', '.join(platform.name for platform in self)}>"

    def _repr_html_(self) -> str:
        rows, width = [], 2 + len(_PROPERTIES)
        for platform in self:
            rows += [_row([platform.name], "th", width), *map(_device_row, platform.devices)]
            if platform.problem:
                rows.append(_row([platform.problem], span=width))
        return _table(rows)
