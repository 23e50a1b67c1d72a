"""Diffusion Policy and UMI replay buffers for Potato. Use it through `potato_core`."""
