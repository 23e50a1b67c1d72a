"""Which samples make up each batch, and when they are read."""
