"""Views that choose or join episodes."""
