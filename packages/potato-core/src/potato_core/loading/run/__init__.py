"""Making batches: reading, decoding, collating and prefetching."""
