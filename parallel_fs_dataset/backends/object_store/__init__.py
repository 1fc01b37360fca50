"""S3, on s3fs's own client, so that credentials, endpoints and retries are the user's own."""
