"""Zarr replay buffers for Potato. Use it through `potato_core`."""
