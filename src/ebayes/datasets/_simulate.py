"""Seeded simulators of counts that return the truth."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ebayes._messages import listed
from ebayes._typing import FloatArray

__all__ = ["simulated_cells", "simulated_counts"]

CONDITIONS = ["ctrl", "stim"]


def simulated_counts(
    n_samples: int = 12,
    n_genes: int = 2000,
    *,
    share_planted: float = 0.1,
    log2fc: float = 1.5,
    rng: int | np.random.Generator | None = 0,
) -> AnnData:
    """Simulated bulk RNA-seq counts in two conditions, with known effects.

    Counts are negative binomial, at about 500 reads for each gene. Library sizes differ, genes span several orders of
    magnitude, and each has its own biological coefficient of variation, about 0.2 and larger for rare genes.

    Parameters
    ----------
    n_samples
        The number of samples. The first half are `ctrl`, the others `stim`.
    n_genes
        The number of genes.
    share_planted
        The share of genes that respond to `stim`.
    log2fc
        The typical size of their effects. Each is 0.5 to 1.5 times this, up or down.
    rng
        A seed or a generator. `None` gives new data at each call.

    Returns
    -------
    Samples x genes, as integers. `obs` has `condition`; `var` has the truth, `planted` and `true_log2fc`.

    Examples
    --------
    >>> adata = simulated_counts(6, 500)
    >>> adata.shape, int(adata.var["planted"].sum())
    ((6, 500), 50)
    """
    _check_sizes(2, n_samples=n_samples, n_genes=n_genes)
    _check_shares(share_planted=share_planted)
    generator = np.random.default_rng(rng)
    stimulated = np.arange(n_samples) >= n_samples // 2
    typical = 500 * _mean_one(generator, 2.0, n_genes)
    effect = _plant(generator, n_genes, share_planted, log2fc)
    mean = _mean_one(generator, 0.3, (n_samples, 1)) * typical * 2 ** np.outer(stimulated, effect)
    dispersion = (0.2 + 0.3 / np.sqrt(1 + typical)) ** 2 * 20 / generator.chisquare(20, n_genes)
    counts = generator.poisson(generator.gamma(1 / dispersion, mean * dispersion))
    obs = pd.DataFrame({"condition": _conditions(stimulated)}, index=_numbered("sample", n_samples))
    var = pd.DataFrame({"planted": effect != 0, "true_log2fc": effect}, index=_numbered("gene", n_genes))
    return AnnData(counts, obs=obs, var=var)


def simulated_cells(
    n_donors: int = 8,
    n_genes: int = 2000,
    *,
    cell_types: Sequence[str] = ("B", "NK", "T"),
    n_cells: int = 60,
    paired: bool = True,
    share_planted: float = 0.1,
    log2fc: float = 1.5,
    share_absent: float = 0.0,
    rng: int | np.random.Generator | None = 0,
) -> AnnData:
    """Simulated single cells from several donors in two conditions, with known effects in each cell type.

    A gene's rate in a cell is a product of log-normal effects of the gene, the cell type, the donor and the sample (one
    donor in one condition), so that the cells of a sample are not independent replicates. Counts are negative binomial
    about that rate, and about four in five are zero.

    Parameters
    ----------
    n_donors
        The number of donors.
    n_genes
        The number of genes.
    cell_types
        The names of the cell types.
    n_cells
        The mean number of cells of one type in one sample.
    paired
        Whether every donor gives both conditions. Otherwise the first half are `ctrl` and the others `stim`.
    share_planted
        The share of genes that respond to `stim`, drawn anew for each cell type.
    log2fc
        The typical size of their effects. Each is 0.5 to 1.5 times this, up or down.
    share_absent
        The share of samples that lack a cell type, drawn anew for each type. It leaves incomplete pairs.
    rng
        A seed or a generator. `None` gives new data at each call.

    Returns
    -------
    Cells x genes in random order, as a sparse float32 matrix of counts. `obs` has `donor`, `condition`, `cell_type` and
    the donor's `age`, which has no effect. `var` has the truth for each type, as in `planted_T` and `true_log2fc_T`.

    Examples
    --------
    >>> cells = simulated_cells(4, 200, cell_types=["T"])
    >>> list(cells.obs), list(cells.var)
    (['donor', 'condition', 'cell_type', 'age'], ['planted_T', 'true_log2fc_T'])
    """
    types = [cell_types] if isinstance(cell_types, str) else list(cell_types)
    if not types or len(set(types)) < len(types):
        msg = f"`cell_types` must be one or more different names, but is {listed(types)}."
        raise ValueError(msg)
    _check_sizes(2, n_donors=n_donors, n_genes=n_genes)
    _check_sizes(1, n_cells=n_cells)
    _check_shares(share_planted=share_planted, share_absent=share_absent)
    generator = np.random.default_rng(rng)

    donor = np.repeat(np.arange(n_donors), 2 if paired else 1)
    stimulated = np.tile([False, True], n_donors) if paired else donor >= n_donors // 2
    # Real cells hold a few thousand molecules, however many genes are annotated.
    typical = min(0.4, 5000 / n_genes) * _mean_one(generator, 1.6, n_genes)
    sample_rates = typical * _mean_one(generator, 0.3, (n_donors, n_genes))[donor]
    sample_rates *= _mean_one(generator, 0.15, sample_rates.shape)
    n_present = max(1, round(len(donor) * (1 - share_absent)))

    blocks, labels = [], []
    truth: dict[str, FloatArray] = {}
    for code, name in enumerate(types):
        effect = _plant(generator, n_genes, share_planted, log2fc)
        truth |= {f"planted_{name}": effect != 0, f"true_log2fc_{name}": effect}
        rates = sample_rates * _mean_one(generator, 0.5, n_genes) * 2 ** np.outer(stimulated, effect)
        for present in generator.choice(len(donor), n_present, replace=False):
            size = max(1, round(n_cells * generator.uniform(0.5, 1.5)))
            blocks.append(_draw_cells(generator, rates[present], size))
            labels += [(present, code)] * size

    order = generator.permutation(len(labels))
    sample, cell_type = np.array(labels)[order].T
    obs = {
        "donor": pd.Categorical.from_codes(donor[sample], _numbered("donor", n_donors)),
        "condition": _conditions(stimulated[sample]),
        "cell_type": pd.Categorical.from_codes(cell_type, types),
        "age": generator.uniform(20, 80, n_donors).round(1)[donor[sample]],
    }
    return AnnData(
        sparse.vstack(blocks, format="csr")[order],
        obs=pd.DataFrame(obs, index=_numbered("cell", len(order))),
        var=pd.DataFrame(truth, index=_numbered("gene", n_genes)),
    )


def _draw_cells(generator: np.random.Generator, rates: FloatArray, n_cells: int) -> sparse.csr_matrix:
    """Cells that differ in depth, with a dispersion of 0.25 between them."""
    mean = _mean_one(generator, 0.3, (n_cells, 1)) * rates
    return sparse.csr_matrix(generator.poisson(generator.gamma(4, mean / 4)), dtype=np.float32)


def _mean_one(generator: np.random.Generator, sigma: float, size: int | tuple[int, ...]) -> FloatArray:
    """Log-normal factors that average 1."""
    return generator.lognormal(-(sigma**2) / 2, sigma, size)


def _plant(generator: np.random.Generator, n_genes: int, share: float, log2fc: float) -> FloatArray:
    """Each gene's log2 fold change, zero for most."""
    chosen = generator.choice(n_genes, round(share * n_genes), replace=False)
    effect = np.zeros(n_genes)
    effect[chosen] = log2fc * generator.uniform(0.5, 1.5, len(chosen)) * generator.choice([-1, 1], len(chosen))
    return effect


def _conditions(stimulated: FloatArray) -> pd.Categorical:
    return pd.Categorical.from_codes(stimulated.astype(int), CONDITIONS)


def _numbered(prefix: str, n: int) -> list[str]:
    return [f"{prefix}{i:0{len(str(n))}}" for i in range(1, n + 1)]


def _check_sizes(least: int, **sizes: int) -> None:
    for name, size in sizes.items():
        if not isinstance(size, Integral) or size < least:
            msg = f"`{name}` must be a whole number of at least {least}, but is {size!r}."
            raise ValueError(msg)


def _check_shares(**shares: float) -> None:
    for name, share in shares.items():
        if not 0 <= share <= 1:
            msg = f"`{name}` must be from 0 to 1, such as 0.1 for 10%, but is {share!r}."
            raise ValueError(msg)
