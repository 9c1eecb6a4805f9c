"""The mathematics of factors."""

__all__: list[str] = []
