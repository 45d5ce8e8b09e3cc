"""The task queue, and work shared among devices and over a Dask cluster."""
