"""What every layer needs from the process: imports, memory, progress and parallel tasks."""
