"""The rows of episodes inside the data files."""
