"""The checks that name an episode. `ops/check` adds those on stored statistics, and makes the report."""
