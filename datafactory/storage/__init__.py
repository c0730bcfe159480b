"""The content-addressed cache, publishing, versions and receipts."""
