"""Why a kernel is as fast as it is, and how to launch it best: inspect, tune and compare."""
