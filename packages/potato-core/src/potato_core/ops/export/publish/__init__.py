"""Putting a finished output in its place, all or nothing."""
