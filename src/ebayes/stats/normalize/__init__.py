"""The mathematics of normalize."""

__all__: list[str] = []
