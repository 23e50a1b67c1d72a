"""From a record and its features to an `Episode`."""
