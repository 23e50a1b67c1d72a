"""The files that hold records, and the bytes of a record."""
