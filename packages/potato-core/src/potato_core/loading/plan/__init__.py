"""What a batch holds: its keys, shapes and scales, decided before the first sample."""
