"""The share of true null hypotheses."""

__all__: list[str] = []
