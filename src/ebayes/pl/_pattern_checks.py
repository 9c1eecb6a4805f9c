"""Whether the data look as a family of `tl.patterns` assumes."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ebayes._messages import check_choice
from ebayes._store import Fit
from ebayes._study import Data
from ebayes._typing import FloatArray, IntArray
from ebayes.get._model import values_at
from ebayes.get._patterns import read_patterns
from ebayes.pl._common import (
    BLUE,
    GUIDE,
    QUIET,
    VERMILION,
    cloud,
    legend,
    log_ticks,
    new_axes,
    new_panels,
    title,
    value_label,
)
from ebayes.pl._diagnostics import Panel
from ebayes.stats import lowess
from ebayes.stats.patterns._checks import (
    marginal_density,
    quantile_pairs,
    sample_variance_cdf,
    variance_prior,
)
from ebayes.stats.patterns._families import FAMILIES

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_N_WINDOWS, _WINDOW = 9, 50
#: The histogram of all values is drawn from about this many, from genes evenly spaced by their mean.
_MAX_VALUES = 500_000


def pattern_cv(
    adata: Data, key: str = "pattern", *, stratum: str | None = None, mod: str | None = None, ax: Axes | None = None
) -> Axes:
    """Each gene's coefficient of variation within conditions against its mean. `GG` and `LNN` assume no trend.

    The coefficient is that of a lognormal with the gene's residual variance. With weights or counts, and for values
    that are not expression, the residual standard deviation is drawn in its place.

    Parameters
    ----------
    adata, key, stratum, mod, ax
        The object, the key of a result of `tl.patterns`, a level of `split_by`, the modality, and where to draw.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.patterns(adata, "lineage", method="GG")
    >>> ax = eb.pl.pattern_cv(adata)
    """
    return _cv(read_patterns(adata, key, stratum, mod), ax)


def _cv(fit: Fit, ax: Axes | None) -> Axes:
    study, genes = fit.study, _varying(fit)
    as_sd = (
        study["scale"]["name"] in ("counts", "as_is") or study["value_weights"] or study["sample_weights"] is not None
    )

    def spread(sd: FloatArray) -> FloatArray:
        return sd if as_sd else np.sqrt(np.expm1(np.minimum(sd * np.log(2), 20) ** 2))

    ax = new_axes(ax)
    mean, y = fit.gene("mean")[genes], spread(fit.gene("sd")[genes])
    entries = {"Genes": cloud(ax, mean, y)}
    entries["Smooth"] = ax.plot(mean, np.exp(lowess(mean, np.log(y))), color=BLUE)[0]
    for _, variance, _ in _priors(fit) if fit.model["family"] in ("GG", "LNN") else []:
        entries["Fitted constant"] = ax.axhline(float(spread(np.sqrt(variance))), color=VERMILION, linestyle="--")
    ax.set(xlabel=value_label(fit, "Mean expression"), title=titled(fit, "Spread within conditions"))
    ax.set_ylabel("Residual standard deviation" if as_sd else "Coefficient of variation")
    log_ticks(ax, "y")
    legend(ax, entries)
    return ax


def pattern_qq(adata: Data, key: str = "pattern", *, stratum: str | None = None, mod: str | None = None) -> Figure:
    """QQ plots of the scatter about the conditions' means, for 9 windows of 50 genes across the range of means.

    For `GG`, intensities relative to their condition's mean are set against a gamma distribution. For the others, log
    residuals are set against a normal, each over its gene's standard deviation unless the family is `LNN`.
    Covariates are removed, and weights are ignored.

    Parameters
    ----------
    adata, key, stratum, mod
        The object, the key of a result of `tl.patterns`, a level of `split_by`, and the modality.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.patterns(adata, "lineage", method="GG")
    >>> figure = eb.pl.pattern_qq(adata)
    """
    fit = read_patterns(adata, key, stratum, mod)
    genes, family = _varying(fit), fit.model["family"]
    size = min(_WINDOW, len(genes))
    windows = genes[np.linspace(0, len(genes) - size, _N_WINDOWS).astype(int)[:, None] + np.arange(size)]
    values = values_at(fit, windows.ravel()).reshape(-1, *windows.shape)
    figure, axes = new_panels(_N_WINDOWS, 3, (3.2, 2.8))
    for i, ax in enumerate(axes):
        expected, observed = quantile_pairs(values[:, i] / fit.model["to_log2"], fit.study["design"]["matrix"], family)
        cloud(ax, expected, observed, BLUE, markersize=3)
        ax.axline((float(expected.mean()),) * 2, slope=1, **GUIDE)
        ax.set_xlabel("Gamma quantile" if family == "GG" else "Normal quantile")
        ax.set_ylabel("Relative intensity" if family == "GG" else "Standardised residual")
        ax.set_title(value_label(fit, f"Mean {np.mean(fit.gene('mean')[windows[i]]):.3g}"), fontsize="medium")
    figure.suptitle(titled(fit, f"Scatter within conditions, in windows of {size} genes"))
    return figure


def pattern_marginal(
    adata: Data, key: str = "pattern", *, stratum: str | None = None, mod: str | None = None, ax: Axes | None = None
) -> Axes:
    """The density of log expression that a published family fitted, over a histogram of the values.

    The default family has no model for a gene's level, and so no such density.

    Parameters
    ----------
    adata, key, stratum, mod, ax
        The object, the key of a result of `tl.patterns`, a level of `split_by`, the modality, and where to draw.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.patterns(adata, "lineage", method="LNN")
    >>> ax = eb.pl.pattern_marginal(adata)
    """
    fit = read_patterns(adata, key, stratum, mod)
    _check_family(fit, list(FAMILIES), "a density of expression levels")
    return _marginal(fit, ax)


def _marginal(fit: Fit, ax: Axes | None) -> Axes:
    genes, model = _varying(fit), fit.model
    values = values_at(fit, genes[:: 1 + len(genes) * len(fit.samples) // _MAX_VALUES])
    heights, edges = np.histogram(values[~np.isnan(values)], 60, density=True)
    grid, unit = edges[0] + np.ptp(edges) * np.linspace(-0.1, 1.1, 300), model["to_log2"]
    density = sum(
        share * marginal_density(model["family"], parameters, model["shared"], grid / unit) / unit
        for share, parameters in _clusters(fit)
    )
    ax = new_axes(ax)
    entries = {"Observed": ax.stairs(heights, edges, fill=True, color=QUIET)}
    entries[f"Fitted {model['family']}"] = ax.plot(grid, density, color=VERMILION)[0]  # type: ignore[assignment]
    ax.set(xlabel=value_label(fit), ylabel="Density", title=titled(fit, "Marginal density"))
    legend(ax, entries)
    return ax


def pattern_variances(
    adata: Data,
    key: str = "pattern",
    *,
    kind: Literal["histogram", "qq"] = "histogram",
    stratum: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Genes' sample variances against the scaled F that they follow under the fitted prior.

    `GG` and `LNN` give all genes of a cluster one variance, which makes that a scaled chi-square.

    Parameters
    ----------
    adata, key, stratum, mod, ax
        The object, the key of a result of `tl.patterns`, a level of `split_by`, the modality, and where to draw.
    kind
        A histogram with the density, or a QQ plot.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()
    >>> eb.tl.patterns(adata, "lineage")
    >>> ax = eb.pl.pattern_variances(adata, kind="qq")
    """
    check_choice("kind", kind, ["histogram", "qq"])
    fit = read_patterns(adata, key, stratum, mod)
    _check_family(fit, ["moderated", *FAMILIES], "a known prior for variances")
    return _variances(fit, kind, ax)


def _variances(fit: Fit, kind: str, ax: Axes | None) -> Axes:
    genes, trend = _varying(fit), fit.model["shared"].get("trend")
    variance = fit.gene("sd")[genes] ** 2 / (1 if trend is None else np.interp(fit.gene("mean")[genes], *trend))
    log_variance = np.sort(np.log10(variance))
    name = "variance" if fit.study["scale"]["name"] == "as_is" else "variance of log2 values"
    if trend is not None:
        name += ", detrended"
    grid = np.linspace(log_variance[0] - 3, log_variance[-1] + 3, 3000)
    df = fit.gene("df_residual")[genes]
    cdf = sum(share * sample_variance_cdf(10**grid, df, scale, prior_df) for share, scale, prior_df in _priors(fit))
    ax = new_axes(ax)
    if kind == "qq":
        expected = 10 ** np.interp((np.arange(len(genes)) + 0.5) / len(genes), cdf, grid)
        entries = {"Genes": cloud(ax, expected, 10**log_variance, BLUE, markersize=3)}
        entries["Perfect fit"] = ax.plot(expected[[0, -1]], expected[[0, -1]], **GUIDE)[0]
        ax.set(xlabel="Quantile under the fitted prior", ylabel=f"Sample {name}")
        log_ticks(ax, "y")
    else:
        heights, edges = np.histogram(log_variance, 60, density=True)
        entries = {"Genes": ax.stairs(heights, 10**edges, fill=True, color=QUIET)}
        entries["Under the fitted prior"] = ax.plot(10**grid, np.gradient(cdf, grid), color=VERMILION)[0]
        ax.set(xlabel=f"Sample {name}", ylabel="Density (per tenfold)", xscale="log")
        ax.set_xlim(10 ** (edges[0] - 0.2), 10 ** (edges[-1] + 0.2))
    log_ticks(ax, "x")
    ax.tick_params(axis="x", labelsize="small")
    ax.set_title(titled(fit, "Variances and their prior"))
    legend(ax, entries)
    return ax


def check_panels(fit: Fit) -> list[Panel]:
    """The three checks that suit the family, or the one that suits any."""
    cv, histogram = partial(_cv, fit), partial(_variances, fit, "histogram")
    if fit.model["family"] == "moderated":
        return [cv, histogram, partial(_variances, fit, "qq")]
    return [cv, histogram, partial(_marginal, fit)] if fit.model["family"] in FAMILIES else [cv]


def titled(fit: Fit, text: str) -> str:
    """A title, over the stratum if there is one."""
    return "\n".join(filter(None, [text, title(fit)]))


def _varying(fit: Fit) -> IntArray:
    """The genes with a variance, in order of their mean."""
    genes = np.flatnonzero(fit.gene("sd") > 0)
    if len(genes) < 2:
        msg = f"This check needs genes that vary within conditions, but {fit.result.key!r} now has {len(genes)}."
        raise ValueError(msg)
    return genes[np.argsort(fit.gene("mean")[genes], kind="stable")]


def _clusters(fit: Fit) -> list[tuple[float, dict[str, Any]]]:
    shares, parameters = fit.model["cluster_proportions"].sum(), fit.model["hyperparameters"].to_dict("records")
    return list(zip(shares, parameters, strict=True))


def _priors(fit: Fit) -> list[tuple[float, float, float]]:
    """Each cluster's share, prior variance on the scale of the stored `sd`, and prior degrees of freedom."""
    model = fit.model
    priors = [(share, *variance_prior(model["family"], values, model["shared"])) for share, values in _clusters(fit)]
    return [(share, scale * model["to_log2"] ** 2, df) for share, scale, df in priors]


def _check_family(fit: Fit, families: list[str], what: str) -> None:
    if fit.model["family"] not in families:
        msg = (
            f"Only {families} have {what}, but {fit.result.key!r} is of {fit.model['family']!r}. See `pl.diagnostics`."
        )
        raise ValueError(msg)
