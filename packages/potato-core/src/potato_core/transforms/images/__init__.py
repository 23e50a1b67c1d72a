"""Views that change pixels."""
