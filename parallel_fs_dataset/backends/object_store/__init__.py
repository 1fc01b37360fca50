"""One key-range lister and one reader for S3, Google Cloud Storage and Azure."""
