"""Publishing, locking and tidying when the root is in a bucket. docs/object-storage.md has the layout."""
