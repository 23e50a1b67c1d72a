"""HDF5 itself, with nothing about robots: safe access to a file's objects, and its arrays read by offset."""
