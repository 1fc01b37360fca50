"""What the package needs of the operating system. Nothing here knows of files' indexes."""
