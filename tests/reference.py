"""What a shader must draw: its plain Python, run for each pixel."""

import inspect

import numpy as np

import gpulab


def python_frame(function, t, size, mouse=None, **controls):
    width, height = size
    names = inspect.signature(function).parameters
    mouse = mouse or gpulab.Mouse(width / 2, height / 2)
    frame = np.ones((height, width, 4))
    for y, x in np.ndindex(height, width):
        known = {
            "x": float(x),
            "y": float(y),
            "t": t,
            "width": width,
            "height": height,
            "mouse": mouse,
        }
        colour = function(**{name: known[name] for name in names if name in known}, **controls)
        frame[y, x, : max(np.size(colour), 3)] = colour
    return (255 * np.nan_to_num(frame, nan=0).clip(0, 1)).astype(np.uint8)


def largest_difference(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b).max()


def assert_draws_like_python(function, device, t=0.75, size=(45, 23), mouse=None, **controls):
    shader = function if isinstance(function, gpulab.Shader) else gpulab.shader(function)
    drawn = shader.render(t, size, device=device, mouse=mouse, **controls)
    assert largest_difference(drawn, python_frame(function, t, size, mouse, **controls)) <= 1
    return drawn
