"""The Box-Cox transform."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ebayes import _store, stats
from ebayes._messages import logger, timed_call, warn
from ebayes._study import Data, Mask, Request, read_values
from ebayes.pp._write import full_size, written
from ebayes.stats.variance._box_cox import Criterion

__all__ = ["box_cox"]


def box_cox(
    adata: Data,
    *,
    criterion: Criterion = "correlation",
    lambdas: Sequence[float] | float | None = None,
    layer: str | None = None,
    mod: str | None = None,
    mask_obs: Mask | None = None,
    mask_var: Mask | None = None,
    key_added: str = "box_cox",
    copy: bool = False,
) -> Data | None:
    """Transform all values by one power, ``(x ** lambda - 1) / lambda``, chosen to make the samples most nearly normal.

    Each sample picks the `lambda` that suits its values across genes, and the mean of those is applied to all, as in
    R's MMDvariance. The values are taken as they are stored. If any is zero or negative, all are first shifted so that
    the minimum is 1. Missing values are left out, and stay missing.

    Parameters
    ----------
    adata
        Samples x genes.
    criterion
        Maximise the ``"correlation"`` of the normal quantile plot, or minimise the absolute ``"skewness"`` or excess
        ``"kurtosis"``.
    lambdas
        The powers to try: -10 to 10 in steps of 0.1 by default. A single number is applied as it is.
    layer, mod, mask_obs, mask_var, key_added, copy
        Which values to use, and where the result goes: see :ref:`shared-arguments`.

    Returns
    -------
    None, or a new object with `copy`. It writes `layers[key_added]`, which the tools analyse as it is (its differences
    are not log2 fold changes), and each sample's own choice to `obs["<key_added>_lambda"]`.
    :func:`ebayes.get.box_cox` gives the power that was applied. What is masked is NaN.

    Examples
    --------
    >>> import ebayes as eb
    >>> adata = eb.datasets.leukemia()[:8, :2000].copy()
    >>> adata.X = 2**adata.X
    >>> eb.pp.box_cox(adata)
    >>> round(eb.get.box_cox(adata).power, 1)
    -0.2
    """
    target, mod = _store.modality(adata, mod)
    _store.check_writable(target, copy=copy)
    with timed_call():
        request = Request(layer=layer, mod=mod, mask_obs=mask_obs, mask_var=mask_var, input_scale="as_is")
        values = read_values(adata, request)
        fit = stats.fit_box_cox(values.raw, criterion=criterion, lambdas=lambdas)
        transformed = values.raw.map_genes(lambda block: fit.transform(block.values).T).T
    if len(fit.lambdas) > 1 and (n_at_end := np.isin(fit.sample_powers, fit.lambdas[[0, -1]]).sum()):
        warn(f"{n_at_end} samples chose an end of `lambdas` ({fit.lambdas[0]:g} to {fit.lambdas[-1]:g}). Widen it.")
    powers = np.full(target.n_obs, np.nan)
    powers[values.samples] = fit.sample_powers
    record = _store.LayerRecord("as_is", for_plots=values.scale.for_plots, facts={"box_cox": vars(fit)})
    layers = {key_added: (full_size(transformed, values), record)}
    result = written(adata, request, copy, layers=layers, obs={f"{key_added}_lambda": powers})
    shifted = f" after adding {fit.shift:.4g}" if fit.shift else ""
    logger.info(f"pp.box_cox: lambda {fit.power:.3g} by {criterion}{shifted}, in layer {key_added!r}")
    return result
