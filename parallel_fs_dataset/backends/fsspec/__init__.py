"""Any file system that fsspec reaches, with subclasses where its driver is wrong or slow."""
