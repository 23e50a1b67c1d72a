"""Where a file's episodes are: the whole file, sibling groups, numbered arrays, or runs of rows."""
