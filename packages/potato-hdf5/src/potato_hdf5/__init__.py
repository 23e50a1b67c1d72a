"""The hdf5 format for Potato. Installing this package is enough; there is nothing to import."""
