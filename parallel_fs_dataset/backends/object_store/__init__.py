"""S3, on s3fs's own client, so that credentials, endpoints and retries are as the user set them.

backend    requests: pages and objects;  errors  what each refusal means
pages      a reply to ListObjectsV2, parsed
scanning   which ranges of keys to ask for;  splitting  where to cut one;  runs  keys as folders
"""
