"""Semantic spaces, which turn label names into vectors."""

from mldr.spaces.catalogue import Space, open_space

__all__ = ["Space", "open_space"]
