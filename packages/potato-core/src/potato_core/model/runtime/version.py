"""Potato's version number, which the packages and every provenance record use."""

VERSION = "0.1.0"
