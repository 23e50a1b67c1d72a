"""Phases, outcomes and verdicts, kept in a file beside the datasets that they describe."""
