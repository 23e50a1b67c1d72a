"""What can be done to whole datasets: export, merge, check, diff and statistics."""
