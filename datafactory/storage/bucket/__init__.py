"""S3 object storage. The client library is imported only when a bucket is first used."""
