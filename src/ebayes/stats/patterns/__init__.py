"""The mathematics of patterns."""

__all__: list[str] = []
