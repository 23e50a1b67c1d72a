"""Lazy views of a reader. Each changes what an episode shows, and none reads a value until it is asked for."""
