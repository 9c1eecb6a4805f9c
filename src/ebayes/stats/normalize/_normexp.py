"""Background correction by a normal background plus an exponential signal (Ritchie et al. 2007; Silver et al. 2009).

With z = (x - background mean) / sd - r and r = sd / signal mean, a spot's exact log density is
ln(r / sd) - r z - r² / 2 + ln Φ(z). The saddle-point approximation differs from it in the last term alone.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ebayes._threads import one_blas_thread
from ebayes._typing import FloatArray

MIN_SPOTS = 10


@dataclass(frozen=True)
class Normexp:
    """The model of one channel of one array."""

    background_mean: float
    background_sd: float
    signal_mean: float
    #: Minus twice the saddle-point log-likelihood.
    deviance: float
    #: Too few spots lie near the background to show its spread, and `background_sd` is at its lower limit.
    collapsed: bool
    converged: bool

    def signal(self, intensities: ArrayLike) -> FloatArray:
        """The expected signal of spots with these intensities: always positive, and in the same order."""
        sd = self.background_sd
        z = (np.asarray(intensities, dtype=float) - self.background_mean) / sd - sd / self.signal_mean
        with np.errstate(over="ignore"):
            mills = np.sqrt(2 / np.pi) / special.erfcx(-z / np.sqrt(2))
        # Far below the background the two terms cancel, and the leading term of their series takes over.
        return sd * np.where(z < -1e4, -1 / np.minimum(z, -1), z + mills)


@one_blas_thread()
def fit_normexp(intensities: ArrayLike) -> Normexp:
    """Fit the normal-plus-exponential model to one channel of one array, by its saddle-point likelihood.

    Parameters
    ----------
    intensities
        Each spot's foreground, less its local background if there is one. NaN is missing.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> model = fit_normexp(rng.normal(100, 20, 5000) + rng.exponential(500, 5000))
    >>> round(model.background_mean, -1), bool(model.signal(0.0) > 0)
    (100.0, True)
    """
    from scipy.optimize import minimize

    x = np.asarray(intensities, dtype=float)
    x = np.sort(x[np.isfinite(x)])
    if len(x) < MIN_SPOTS or x[0] == x[-1]:
        msg = f"Normexp needs at least {MIN_SPOTS} intensities that vary, but got {len(x)} with {len(set(x))} values."
        raise ValueError(msg)
    # The lowest of n exponential signals lie about their mean / n apart. No narrower background can be seen, and
    # without this limit the fit would give the dimmest spot a signal of 0.
    lowest_sd = (x.mean() - x[0]) / len(x)
    origin = max(x[len(x) // 20], x[x.searchsorted(x[0], "right")])
    unit = max(np.sqrt(np.mean((x[x < origin] - origin) ** 2)), lowest_sd)
    bounds = [(-np.inf, np.inf), (np.log(lowest_sd / unit), np.log(10 * (x[-1] - x[0]) / unit))]
    x = (x - origin) / unit
    best = minimize(
        _objective, [0.0, 0.0], args=(x,), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-9, options={"ftol": 1e-14}
    )
    threshold, sd = best.x[0], np.exp(best.x[1])
    ratio = _best_ratio((x.mean() - threshold) / sd)
    collapsed = bool(best.x[1] <= bounds[1][0] + 1e-6)
    return Normexp(
        background_mean=float(origin + unit * (threshold - sd * ratio)),
        background_sd=float(unit * sd),
        signal_mean=float(unit * sd / ratio),
        deviance=float(2 * len(x) * (best.fun + np.log(unit))),
        collapsed=collapsed,
        converged=bool(best.success or np.abs(best.jac[: 1 if collapsed else 2]).max() < 1e-5),
    )


def _best_ratio(mean_z: float) -> float:
    """The r that maximises the likelihood for given z: the positive root of 1 / r - r = mean z."""
    return np.exp(-np.arcsinh(mean_z / 2))


def _objective(parameters: FloatArray, x: FloatArray) -> tuple[float, FloatArray]:
    """Minus the mean log-likelihood and its gradient, in the intensity at which z is 0 and ln sd, at the best r."""
    threshold, log_sd = parameters
    z = (x - threshold) * np.exp(-log_sd)
    mean_z = z.mean()
    ratio = _best_ratio(mean_z)
    log_cdf, slope = _saddle_log_cdf(z)
    log_likelihood = np.log(ratio) - log_sd - ratio * mean_z - ratio**2 / 2 + log_cdf.mean()
    gradient = (slope.mean() - ratio) * np.exp(-log_sd), 1 + slope @ z / len(z) - ratio * mean_z
    return -log_likelihood, np.array(gradient)


def _saddle_log_cdf(z: FloatArray) -> tuple[FloatArray, FloatArray]:
    """What the second-order saddle-point approximation has in place of ln Φ(z), and its derivative."""
    root = np.sqrt(z * z + 4)
    larger = (root + np.abs(z)) / 2
    # At the saddle point: the background's sd over the signal's mean, and the signal's share of the variance.
    noise = np.where(z > 0, 1 / larger, larger)
    squared = noise * noise
    share = 1 / (1 + squared)
    value = (np.log(share) - squared) / 2 + share * share * (3 / 4 - 5 / 6 * share) + (1 - np.log(2 * np.pi) / 2)
    slope = (squared + (1 + squared + share * (3 - 5 * share)) / (root * root)) / root
    return value, slope
