"""Servers, fixtures and comparisons that several test folders share."""
