"""The release, as the packages and every provenance record state it."""

VERSION = "0.1.0"
