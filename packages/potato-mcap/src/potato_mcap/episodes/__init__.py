"""Turning topics into signals, and recordings into episodes."""
