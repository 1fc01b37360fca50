"""Saved indexes and cache files. docs/internals/index-format.rst has the format."""
