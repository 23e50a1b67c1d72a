"""Image files, and streams that have one for each frame."""
