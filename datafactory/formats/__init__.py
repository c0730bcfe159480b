"""The stored layouts. Each can be written, audited and opened."""
