"""Validation, compilation, progress, threads and Dask. It contains no image code."""
