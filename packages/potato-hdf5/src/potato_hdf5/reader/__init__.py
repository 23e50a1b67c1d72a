"""The readers of one file and of a folder of files, with the index and the masks that they use."""
