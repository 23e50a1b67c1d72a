"""From a group of datasets to an `Episode`."""
