"""Items files: a JSON, JSONL or CSV list of episodes from any sources, read as one dataset."""
