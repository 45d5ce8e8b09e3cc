"""Pictures from per-pixel functions: shaders, their controls, and their benchmarks."""
