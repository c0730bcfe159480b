"""What the builder recognises of data that has no receipt."""

from datafactory.formats import foreign as describe

__all__ = ["describe"]
