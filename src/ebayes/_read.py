"""Read expression tables and sample sheets."""

__all__: list[str] = []
