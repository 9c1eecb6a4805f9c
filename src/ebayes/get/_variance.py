"""What the published variance classes and the Box-Cox transform keep beside their results."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ebayes import _store
from ebayes._messages import suggest
from ebayes._study import Data, Request, Source, read_values
from ebayes.stats.variance import BoxCox
from ebayes.stats.variance._classes import CLASSES, UNTESTED

__all__ = ["box_cox", "variance_starts"]


def variance_starts(
    adata: Data,
    key: str = "variance",
    *,
    comparison: str | None = None,
    stratum: str | None = None,
    mod: str | None = None,
) -> pd.DataFrame:
    """Each gene's class and probabilities under every start of the ``"marginal"`` method, before and after its EM.

    The parameters and log-likelihoods of the same fits are `start_parameters` and `starts` of :func:`ebayes.get.model`.

    Parameters
    ----------
    adata, key, mod
        The object, the key of a result of `tl.variance_classes`, and the modality.
    comparison, stratum
        Which one, if the result has several.

    Returns
    -------
    A row for each `gene`, `start` (a test, or ``"given"``) and `stage`. At the ``"initial"`` stage `variance_class` is
    the starting class, and at the ``"final"`` one the most probable. `kept` marks the start that gave the result.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()[:, :500].copy()
    >>> eb.tl.variance_classes(adata, "lineage", method="marginal", start_tests=["f", "levene"])
    >>> eb.get.variance_starts(adata).groupby(["start", "stage"]).size().tolist()
    [500, 500, 500, 500]
    """
    fit = _store.read(adata, key, mod=mod, tools=["variance_classes"]).fit(stratum)
    if "starts" not in fit.model:
        msg = f'{key!r} was fitted by the default method, which has no starts. They belong to `method="marginal"`.'
        raise ValueError(msg)
    starts = fit.model["starts"]
    chosen = np.flatnonzero(starts["comparison"] == fit.comparisons[fit.comparison(comparison)])
    state, gene = np.divmod(np.arange(len(chosen) * fit.adata.n_vars), fit.adata.n_vars)
    table = starts[["start", "stage", "kept"]].take(chosen[state]).reset_index(drop=True)
    table.insert(0, "gene", fit.adata.var_names.take(gene))
    codes = np.nan_to_num(fit.matrix("start_classes")[gene, chosen[state]], nan=UNTESTED).astype(int)
    table["variance_class"] = pd.Categorical.from_codes(codes, CLASSES)
    table[[f"prob_{name}" for name in CLASSES]] = fit.matrix("start_posterior")[gene, chosen[state]]
    return table


def box_cox(adata: Data, key: str = "box_cox", *, stratum: str | None = None, mod: str | None = None) -> BoxCox:
    """A Box-Cox transform: the `power` and `shift` that were applied, and the criterion for each sample and power.

    Parameters
    ----------
    adata, key, mod
        The object; the layer that `pp.box_cox` wrote, or the key of variance classes with ``transform="box_cox"``; and
        the modality.
    stratum
        Which one, if the variance classes have several.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()[:8, :500].copy()
    >>> eb.pp.box_cox(adata, lambdas=0.5)
    >>> eb.get.box_cox(adata).power
    0.5
    """
    target, mod = _store.modality(adata, mod, key)
    layers = Source(target).layers
    if key in layers:
        facts = read_values(target, Request(layer=key, input_scale="as_is")).scale.facts
    elif key in target.uns:
        facts = _store.read(target, key).fit(stratum).model
    else:
        msg = f"There is no layer or result {key!r}. Run `eb.pp.box_cox` first. {suggest(key, layers)}"
        raise KeyError(msg)
    if "box_cox" not in facts:
        msg = f'{key!r} holds no Box-Cox transform, or has changed since. Use `eb.pp.box_cox` or `transform="box_cox"`.'
        raise ValueError(msg)
    return BoxCox(**facts["box_cox"])
