"""Two-colour arrays: from red and green intensities to normalised log ratios and their design."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from ebayes import stats
from ebayes._messages import ConvergenceWarning, check_choice, listed, progress, timed_call, warn
from ebayes._store import LayerRecord
from ebayes._study import Data, Level, Source, categories, expression_of, is_missing
from ebayes._study._dyes import dye_design
from ebayes._study._transforms import read_channel, read_layer, recorded_facts, with_weights
from ebayes._typing import FloatArray
from ebayes.pp._write import write_layers
from ebayes.stats._expression import Block
from ebayes.stats.normalize import _within
from ebayes.stats.normalize._between import gene_means

__all__ = ["correct_background", "log_ratios", "normalize_within_arrays", "two_colour_design"]


def correct_background(
    adata: Data,
    red: str | None = "R",
    green: str | None = "G",
    *,
    red_background: str | None = None,
    green_background: str | None = None,
    method: Literal["subtract", "normexp"] = "subtract",
    offset: float = 0.0,
    mod: str | None = None,
    key_added: str = "corrected",
    copy: bool = False,
) -> Data | None:
    """Remove the background from the intensities of two-colour arrays.

    Parameters
    ----------
    adata
        Arrays x spots.
    red, green
        The layers of foreground intensities; None is `X`.
    red_background, green_background
        The layers of local backgrounds, which are subtracted. Normexp can do without them.
    method
        ``"subtract"`` stops there, and may leave values that have no log. ``"normexp"`` goes on to model each channel
        of each array as normal noise plus an exponential signal, and gives each spot's expected signal, which is
        positive. It warns of channels with too few dim spots to show the noise.
    offset
        Added at the end. About 50 steadies the log ratios of dim spots.
    mod, key_added, copy
        See :ref:`shared-arguments`.

    Returns
    -------
    Writes the layers `<key_added>_red` and `<key_added>_green`. A spot that lacks either value stays missing.

    Examples
    --------
    >>> import anndata, ebayes as eb
    >>> signal = np.random.default_rng(0).exponential(500, (2, 1000))
    >>> noise = np.random.default_rng(1).normal(100, 20, (2, 2, 1000))
    >>> adata = anndata.AnnData(layers={"R": signal + noise[0], "G": signal + noise[1]})
    >>> eb.pp.correct_background(adata, "R", "G", method="normexp", offset=50)
    >>> bool(adata.layers["corrected_red"].min() > 50)
    True
    """
    check_choice("method", method, ("subtract", "normexp"))
    if (red_background is None) != (green_background is None) or (method == "subtract" and red_background is None):
        msg = "Name the layers `red_background` and `green_background`. Only `method='normexp'` can do with neither."
        raise TypeError(msg)
    if not 0 <= offset < np.inf:
        msg = f"`offset` must be 0 or more, but is {offset!r}."
        raise ValueError(msg)
    source, layers = Source.of(adata, mod), {}
    inputs = _distinct([red, green] + ([] if red_background is None else [red_background, green_background]))
    with timed_call():
        for colour, foreground, background in ("red", red, red_background), ("green", green, green_background):
            local = 0 if background is None else read_layer(source, background, f"{colour}_background")
            corrected = read_channel(source, foreground, colour) - local
            if method == "normexp":
                _replace_by_signal(corrected, source.obs.index, colour)
            if offset:
                corrected += offset
            layers[f"{key_added}_{colour}"] = corrected, LayerRecord("linear")
    return write_layers(adata, source, layers, inputs, f"Corrected the background by {method}", copy=copy)


def _distinct(layers: list[str | None]) -> list[str | None]:
    if len(set(map(str, layers))) < len(layers):
        msg = f"Each channel and background needs a layer of its own, but these are {listed(layers)}."
        raise ValueError(msg)
    return layers


def _replace_by_signal(intensities: FloatArray, arrays: pd.Index, colour: str) -> None:
    collapsed, unconverged = [], []
    for name, array in progress(zip(arrays, intensities, strict=True), len(arrays), f"Normexp, {colour}"):
        if np.isnan(array).all():
            continue
        try:
            model = stats.fit_normexp(array)
        except ValueError as error:
            msg = f"{error} This is the {colour} channel of {name!r}: drop that array."
            raise ValueError(msg) from None
        array[:] = model.signal(array)
        collapsed += [name] * model.collapsed
        unconverged += [name] * (not model.converged)
    if collapsed:
        warn(
            f"In the {colour} channel of {listed(collapsed)}, too few spots are near the background to show its noise. "
            f"The noise was set to the least that the spots could show. Keep blank and dim spots in until this step."
        )
    if unconverged:
        warn(f"Normexp did not converge in the {colour} channel of {listed(unconverged)}.", ConvergenceWarning)


def log_ratios(
    adata: Data,
    red: str | None = "corrected_red",
    green: str | None = "corrected_green",
    *,
    mod: str | None = None,
    key_added: tuple[str, str] = ("M", "A"),
    copy: bool = False,
) -> Data | None:
    """Turn two channels into the log ratio M = log2(red / green) and the log intensity A = log2(red x green) / 2.

    Parameters
    ----------
    adata
        Arrays x spots.
    red, green
        The layers of intensities, by default those of :func:`correct_background`; None is `X`.
    key_added
        The names of the layers of M and of A.
    mod, copy
        See :ref:`shared-arguments`.

    Returns
    -------
    Writes both layers, with NaN where a channel is missing or not positive, and `var["<A>_mean"]`, which tools take as
    the spot's `mean` and for a variance trend.

    Examples
    --------
    >>> import anndata, ebayes as eb
    >>> adata = anndata.AnnData(layers={"R": np.array([[512.0, -3.0]]), "G": np.array([[128.0, 40.0]])})
    >>> eb.pp.log_ratios(adata, "R", "G")
    >>> adata.layers["M"].tolist(), adata.layers["A"].tolist()
    ([[2.0, nan]], [[8.0, nan]])
    """
    if isinstance(key_added, str) or len(set(key_added)) != 2:
        msg = f"`key_added` names two layers, as in ('M', 'A'), but is {key_added!r}."
        raise ValueError(msg)
    source, (m_key, a_key), inputs = Source.of(adata, mod), key_added, _distinct([red, green])
    m, a = _within.log_ratios(read_channel(source, red, "red"), read_channel(source, green, "green"))
    facts = {"abundance": f"{a_key}_mean", "intensities": a_key}
    layers = {m_key: (m, LayerRecord("log2", facts=facts)), a_key: (a, LayerRecord("log2"))}
    summary = f"Log ratios of {len(m):,} arrays, {np.count_nonzero(np.isnan(m)):,} of {m.size:,} missing"
    return write_layers(adata, source, layers, inputs, summary, copy=copy, var={facts["abundance"]: gene_means(a)})


def normalize_within_arrays(
    adata: Data,
    method: _within.WithinMethod | None = None,
    *,
    tip: str | None = None,
    weights: str | None = None,
    span: float = 0.3,
    ratios: str | None = "M",
    intensities: str | None = None,
    mod: str | None = None,
    key_added: str = "M_normalized",
    copy: bool = False,
) -> Data | None:
    """Remove each two-colour array's dye bias from its log ratios, on the assumption that most spots do not differ.

    Parameters
    ----------
    adata
        Arrays x spots, after :func:`log_ratios`.
    method
        Subtract the ``"median"`` of M, a ``"loess"`` curve of M on A, or a ``"print_tip_loess"`` curve for each tip.
        By default the last if there is a `tip`, or else ``"loess"``.
    tip
        The `var` column that says which print tip made each spot.
    weights
        A layer of spot weights. Spots of weight 0 are corrected, but have no say. Tools use the same weights.
    span
        The share of spots in each local line.
    ratios, intensities
        The layers of M and of A. By default A is the one that was written with M.
    mod, key_added, copy
        See :ref:`shared-arguments`.

    Returns
    -------
    Writes `layers[key_added]`, in which missing spots stay missing. Print-tip loess also writes
    `obs["<key_added>_fallback_tips"]`: the tips that got their array's curve, of which it warns.

    Notes
    -----
    limma fits a curve to a tip however few of its spots are usable, and extrapolates it to the others. See
    :func:`ebayes.stats.dye_bias` for when a tip gets the array's curve here.

    Examples
    --------
    >>> import anndata, ebayes as eb
    >>> green = np.random.default_rng(0).lognormal(6, 1, (2, 500))
    >>> adata = anndata.AnnData(layers={"R": green**1.1, "G": green})
    >>> eb.pp.log_ratios(adata, "R", "G")
    >>> eb.pp.normalize_within_arrays(adata, "loess")
    >>> float(np.abs(adata.layers["M_normalized"]).max().round(6))
    0.0
    """
    method = method or ("loess" if tip is None else "print_tip_loess")
    check_choice("method", method, get_args(_within.WithinMethod))
    source = Source.of(adata, mod)
    tips = _tips(source, tip) if method == "print_tip_loess" else None
    if weights is not None:
        source.matrix(weights, "weights")
    m = read_layer(source, ratios, "ratios")
    if (largest := max(np.fmax.reduce(m, axis=None, initial=0), -np.fmin.reduce(m, axis=None, initial=0))) > 50:
        msg = f"`ratios={ratios!r}` reaches {largest:.4g}: these are not log ratios. Run `eb.pp.log_ratios` first."
        raise ValueError(msg)
    facts = recorded_facts(source, ratios, m)
    intensities = intensities or facts.get("intensities", "A")
    matrices = {"values": m, "offsets": read_layer(source, intensities, "intensities")}
    spots = expression_of(matrices, np.arange(len(m)), np.arange(m.shape[1]))
    spots = with_weights(spots, source, weights, np.ones(len(m), dtype=bool))
    with timed_call():
        task = partial(_normalize_arrays, method=method, tips=None if tips is None else tips.codes, span=span)
        normalized, fallback_tips, by_median = spots.map_samples(task)

    arrays, obs = source.obs.index, {}
    if tips is not None:
        names = [", ".join(tips.categories[codes]) for codes in fallback_tips]
        obs[f"{key_added}_fallback_tips"] = pd.Categorical(names)
        if affected := [f"{array} (tip {text})" for array, text in zip(arrays, names, strict=True) if text]:
            warn(f"Some tips have too few usable spots for a curve, and got their array's: {listed(affected)}.")
    if (empty := np.isnan(normalized).all(axis=1)).any():
        warn(f"These arrays have no usable spot, and get NaN: {listed(arrays[empty])}.")
    if (by_median := by_median & ~empty).any():
        warn(f"These arrays have too few usable spots for a curve, and got their median: {listed(arrays[by_median])}.")
    facts |= {"ratios": ratios, "intensities": intensities, "tip": None if tips is None else tip, "weights": weights}
    layers = {key_added: (normalized, LayerRecord("log2", weights=weights, facts=facts))}
    summary = f"Normalised {len(m):,} arrays by {method}"
    return write_layers(adata, source, layers, [ratios, intensities, weights], summary, copy=copy, obs=obs)


def _tips(source: Source, tip: str | None) -> pd.Categorical:
    if tip is None:
        msg = "Print-tip loess needs the `var` column of each spot's `tip`. Without tips, use `method='loess'`."
        raise TypeError(msg)
    column = source.gene_column(tip, "tip")
    if (missing := is_missing(column)).any():
        msg = f"`tip={tip!r}` has no value for {listed(column.index[missing])}. Fill it in, or drop those spots."
        raise ValueError(msg)
    return categories(column)


def _normalize_arrays(block: Block, **options: Any) -> tuple[FloatArray, ...]:
    """The block holds M as its values and A as its offsets."""
    weights = [None] * len(block.values) if block.weights is None else block.weights
    spots = zip(block.values, block.offsets, weights, strict=True)  # type: ignore[arg-type]
    fits = [stats.dye_bias(m, a, weights=w, **options) for m, a, w in spots]
    fallback_tips = np.fromiter((fit.fallback_tips for fit in fits), dtype=object)
    return block.values - [fit.bias for fit in fits], fallback_tips, np.array([fit.fallback_to_median for fit in fits])


def two_colour_design(
    adata: Data,
    red: str = "Cy5",
    green: str = "Cy3",
    *,
    reference: Level | None = None,
    dye_effect: bool = False,
    mod: str | None = None,
) -> pd.DataFrame:
    """The design of a common-reference, loop or dye-swap experiment, for `design=` of :func:`ebayes.tl.moderated_t`.

    Parameters
    ----------
    adata, mod
        Arrays x spots, and the modality.
    red, green
        The `obs` columns that name the RNA source in each channel.
    reference
        The source that the others are compared with. By default the one that is on every array, or else the first.
    dye_effect
        Add a first column, `dye`, for each spot's own dye bias. It needs dye swaps, and is not tested by default.

    Returns
    -------
    Arrays x the other sources, with 1 where the source is red and -1 where it is green. Each coefficient is that
    source's log2 fold change over the reference. An array that lacks a label has NaN, and tools leave it out.

    Examples
    --------
    >>> import anndata, ebayes as eb
    >>> obs = pd.DataFrame({"Cy3": ["wt", "ko"], "Cy5": ["ko", "wt"]}, index=["a", "b"])
    >>> eb.pp.two_colour_design(anndata.AnnData(obs=obs), reference="wt")
        ko
    a  1.0
    b -1.0
    """
    design = dye_design(Source.of(adata, mod), red, green, reference, dye_effect=dye_effect)
    design.attrs["log_ratios"] = True
    return design
