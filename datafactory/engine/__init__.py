"""The steps that every kind of dataset shares: gather, transform, audit, publish."""
