"""Seeded simulators that return the truth."""

__all__: list[str] = []
