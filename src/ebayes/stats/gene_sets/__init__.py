"""The mathematics of gene_sets."""

__all__: list[str] = []
