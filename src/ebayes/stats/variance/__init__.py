"""The mathematics of variance."""

__all__: list[str] = []
