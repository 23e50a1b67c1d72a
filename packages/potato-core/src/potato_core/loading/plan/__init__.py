"""What a batch holds: its keys, shapes and scales, settled before the first sample."""
