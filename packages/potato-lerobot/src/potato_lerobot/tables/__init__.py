"""Parquet files, and the rows of episodes inside them."""
