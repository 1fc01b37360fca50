"""The members of a tar or a zip, which may lie on any storage."""
