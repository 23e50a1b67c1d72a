"""The JSON files beside the shards."""
