"""Saved indexes and cache files. docs/index-format.rst has the format."""
