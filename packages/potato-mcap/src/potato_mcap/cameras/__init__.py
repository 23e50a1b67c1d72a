"""Turning topics into streams of pictures."""
