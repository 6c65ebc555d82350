"""Storage in an S3 bucket. It needs the extra `s3`."""
