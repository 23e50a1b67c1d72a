"""Which samples make up each batch. Nothing here reads data."""
