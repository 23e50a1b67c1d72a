"""One module for each command, named after it, and imported only when it is run.

A module has a docstring whose first line is its summary, `EXAMPLES`, `configure(parser)`, and `run(arguments)`, which
returns the exit status.
"""
