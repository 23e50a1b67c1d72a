"""Measurements of Potato beside its peers. Run each from the repository root: `python -m benchmarks.NAME`."""
