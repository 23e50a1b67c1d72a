"""Writing the capture layout."""
