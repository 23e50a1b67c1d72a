"""The rlds format for Potato. Installing this package is enough; there is nothing to import."""
