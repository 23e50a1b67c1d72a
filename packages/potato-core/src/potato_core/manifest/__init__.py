"""The built-in format: an `episode.json` for each episode, and an optional `dataset.json` over them."""
