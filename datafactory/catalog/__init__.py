"""Deciding what goes where: splits and class numbers."""
