"""Scale factors that correct library sizes for composition."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ebayes._messages import check_choice, listed
from ebayes._typing import BoolArray, FloatArray, IntArray
from ebayes.stats._expression import Block, Expression
from ebayes.stats.counts._filter import positive_sizes
from ebayes.stats.counts._settings import SCALINGS, Scaling

#: The shares of genes that TMM trims from each end, by log ratio and by abundance.
_RATIO_TRIM, _ABUNDANCE_TRIM = 0.3, 0.05
_ROUNDING = 1e-12


def scale_factors(
    counts: ArrayLike | Expression, method: Scaling = "tmm", *, sizes: ArrayLike | None = None
) -> FloatArray:
    """Factors, with a product of 1, by which to multiply library sizes so that most genes do not differ.

    Parameters
    ----------
    counts
        Samples x genes. Genes with no counts have no say.
    method
        ``"tmm"``: the trimmed mean of log ratios to a reference sample (Robinson and Oshlack 2010). ``"tmmwsp"``: the
        same, pairing up genes that are zero in only one of the two samples. ``"upperquartile"``: each sample's upper
        quartile (Bullard et al. 2010). ``"rle"``: the median ratio to the genes' geometric means (Anders and Huber
        2010).
    sizes
        Library sizes; by default the samples' totals.

    Examples
    --------
    One gene takes half of the second library, so the other genes have only half of it to share:

    >>> counts = [[10, 20, 30, 40, 0], [10, 20, 30, 40, 100]]
    >>> factors = scale_factors(counts)
    >>> float((factors[1] / factors[0]).round(6))
    0.5
    """
    check_choice("method", method, SCALINGS)
    counts = Expression.of(counts)
    sizes = positive_sizes(counts, sizes)
    detected = counts.map_genes(lambda block: np.ones(len(block.values)) @ block.values > 0)
    return factors_of_detected(counts if detected.all() else counts.take(detected), method, sizes)


def factors_of_detected(counts: Expression, method: Scaling, sizes: FloatArray) -> FloatArray:
    """:func:`scale_factors` for genes that are known to have counts."""
    factors = {"tmm": _tmm, "tmmwsp": _tmmwsp, "upperquartile": _upper_quartile, "rle": _rle}[method](counts, sizes)
    if len(zero := np.flatnonzero(factors == 0)):
        msg = (
            f"The samples in rows {listed(zero)} are zero for three quarters of the genes, so their upper quartile "
            "gives no scale factor. Filter the genes, or use 'tmmwsp'."
        )
        raise ValueError(msg)
    return factors / np.exp(np.log(factors).mean())


def _each_sample(counts: Expression, statistic: Callable[..., float], *per_sample: FloatArray) -> FloatArray:
    """A statistic of each sample's counts. One sample at a time stays in the processor's cache."""

    def task(block: Block, *arrays: FloatArray) -> FloatArray:
        return np.array([statistic(*sample) for sample in zip(block.values, *arrays, strict=True)])

    return counts.map_samples(task, *per_sample)


def _upper_quartile(counts: Expression, sizes: FloatArray) -> FloatArray:
    position = 0.75 * (counts.n_genes - 1)
    below, above = math.floor(position), math.ceil(position)

    def quartile(sample: FloatArray) -> float:
        ordered = np.partition(sample, above)
        lower = ordered[: below + 1].max()
        return lower + (position - below) * (ordered[above] - lower)

    return _each_sample(counts, quartile) / sizes


def _rle(counts: Expression, sizes: FloatArray) -> FloatArray:
    def geometric_mean(block: Block) -> FloatArray:
        with np.errstate(divide="ignore"):
            return np.exp(np.log(block.values).mean(axis=0))

    typical = counts.map_genes(geometric_mean)
    if not (without_zeros := typical > 0).any():
        msg = "Every gene has a zero in some sample, so 'rle' has no gene to compare samples by. Use 'tmmwsp'."
        raise ValueError(msg)
    typical = typical[without_zeros]
    return _each_sample(counts.take(without_zeros), lambda sample: np.median(sample / typical)) / sizes


def _tmm(counts: Expression, sizes: FloatArray) -> FloatArray:
    quartiles = _upper_quartile(counts, sizes)
    index = _richest(counts) if np.median(quartiles) == 0 else np.abs(quartiles - quartiles.mean()).argmin()
    return _against_reference(counts, sizes, int(index), _tmm_factor)


def _tmmwsp(counts: Expression, sizes: FloatArray) -> FloatArray:
    return _against_reference(counts, sizes, _richest(counts), _tmmwsp_factor)


def _richest(counts: Expression) -> int:
    """The sample with the most counts in the most genes."""
    return int(_each_sample(counts, lambda sample: np.sqrt(sample).sum()).argmax())


def _against_reference(counts: Expression, sizes: FloatArray, index: int, factor: Callable[..., float]) -> FloatArray:
    reference = replace(counts, samples=counts.samples[[index]]).map_samples(lambda block: block.values)[0]
    return _each_sample(counts, partial(factor, reference=reference, reference_size=sizes[index]), sizes)


def _tmm_factor(sample: FloatArray, size: float, *, reference: FloatArray, reference_size: float) -> float:
    if len(both := np.flatnonzero((sample > 0) & (reference > 0))) < len(sample):
        sample, reference = sample[both], reference[both]
    share, reference_share = sample / size, reference / reference_size
    ratio = share / reference_share
    log_ratio = np.log2(ratio)
    if not len(ratio) or max(log_ratio.max(), -log_ratio.min()) < 1e-6:
        return 1.0
    abundance = np.log2(share * reference_share)
    kept = np.flatnonzero(
        _central_ranks(log_ratio, _RATIO_TRIM, lambda tied: _c_log2(ratio[tied]))
        & _central_ranks(abundance, _ABUNDANCE_TRIM, lambda tied: _c_log2(share[tied]) + _c_log2(reference_share[tied]))
    )
    variance = (1 / sample[kept] - 1 / size) + (1 / reference[kept] - 1 / reference_size)
    return _weighted_ratio(log_ratio[kept], variance)


def _central_ranks(values: FloatArray, trim: float, recompute: Callable[[IntArray], FloatArray]) -> BoolArray:
    """The values whose rank survives trimming. Ties share their mean rank, so they stay or go together.

    Small counts tie in hundreds, and the last bit decides which do: near each cut the values come from `recompute`.
    """
    ordered, first = np.sort(values), int(trim * len(values))
    last = len(values) - 1 - first
    kept = (values >= ordered[first]) & (values <= ordered[last])
    for cut in ordered[[first, last]]:
        start, stop = ordered.searchsorted([cut - _ROUNDING, cut + _ROUNDING])
        if stop - start > 1:
            tied = np.flatnonzero((values >= ordered[start]) & (values <= ordered[stop - 1]))
            exact = recompute(tied)
            ranked = np.sort(exact)
            rank = start + (ranked.searchsorted(exact, "left") + ranked.searchsorted(exact, "right") - 1) / 2
            kept[tied] = (first <= rank) & (rank <= last)
    return kept


def _c_log2(values: FloatArray) -> FloatArray:
    """The C library's log2, as in R. The last bit of NumPy's depends on the processor."""
    return np.fromiter(map(math.log2, values.tolist()), float)


def _tmmwsp_factor(sample: FloatArray, size: float, *, reference: FloatArray, reference_size: float) -> float:
    sample, reference = _with_singletons_paired(sample, reference)
    share, reference_share = sample / size, reference / reference_size
    log_ratio = np.log2(share / reference_share)
    shrunk_ratio = np.log2(((sample + 0.5) / (size + 0.5)) / ((reference + 0.5) / (reference_size + 0.5)))
    abundance = np.log2(share * reference_share)
    kept = _central_positions(_RATIO_TRIM, shrunk_ratio, log_ratio) & _central_positions(_ABUNDANCE_TRIM, abundance)
    variance = (1 - share) / sample + (1 - reference_share) / reference
    return _weighted_ratio(log_ratio[kept], variance[kept] + 1e-6)


def _with_singletons_paired(sample: FloatArray, reference: FloatArray) -> list[FloatArray]:
    """The genes seen in both samples, then the largest counts seen in only one, matched by rank."""
    both = (sample > 0) & (reference > 0)
    singles = [np.sort(counts[(counts > 0) & ~both])[::-1] for counts in (sample, reference)]
    n_pairs = min(map(len, singles))
    return [np.r_[counts[both], single[:n_pairs]] for counts, single in zip((sample, reference), singles, strict=True)]


def _central_positions(trim: float, *keys: FloatArray) -> BoolArray:
    """The values whose position survives trimming, sorted by the last key first."""
    order = np.lexsort(keys)
    n_trimmed, kept = int(trim * len(order)), np.zeros(len(order), dtype=bool)
    kept[order[n_trimmed : len(order) - n_trimmed]] = True
    return kept


def _weighted_ratio(log_ratio: FloatArray, variance: FloatArray) -> float:
    if not len(log_ratio) or not variance.min() > 0:
        return 1.0
    precision = 1 / variance
    return float(2 ** (log_ratio @ precision / precision.sum()))
