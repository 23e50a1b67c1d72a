"""Reviewing episodes: the checks on each, the table of their measures, and choosing among them."""
