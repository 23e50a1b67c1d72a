"""Potato's loader beside each format's own."""
