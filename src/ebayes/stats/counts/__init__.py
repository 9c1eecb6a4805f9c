"""From counts to log-CPM values with precision weights."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Counts:
    """How counts become log-CPM values with precision weights."""


__all__ = ["Counts"]
