"""Views that rename, cast, join or match fields."""
