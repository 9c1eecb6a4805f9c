"""The one EM loop for mixtures over genes."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ebayes._messages import ConvergenceWarning, warn
from ebayes._typing import FloatArray


@dataclass(frozen=True)
class Mixture:
    """A fitted mixture. The posterior belongs to the reported parameters and proportions."""

    parameters: FloatArray
    proportions: FloatArray
    #: Genes x components.
    posterior: FloatArray = field(repr=False)
    log_likelihood: float
    #: The objective (log-likelihood and penalties) at the start and after each iteration. It never falls.
    trace: FloatArray = field(repr=False)
    n_iter: int
    converged: bool


def mixture_posterior(
    log_density: FloatArray, proportions: FloatArray, frequencies: FloatArray | float = 1.0
) -> tuple[FloatArray, float]:
    """The E step: the posterior (components x genes, like `log_density`) and the log-likelihood."""
    joint = log_density + np.log(np.maximum(proportions, 1e-300))[:, None]
    peak = joint.max(axis=0)
    joint -= peak
    np.exp(joint, out=joint)
    marginal = joint.sum(axis=0)
    joint /= marginal
    return joint, float(np.sum(frequencies * (peak + np.log(marginal))))


def fit_mixture(
    log_density: Callable[[FloatArray], FloatArray],
    maximise: Callable[[FloatArray, FloatArray], FloatArray],
    parameters: FloatArray,
    proportions: FloatArray,
    *,
    pseudo_counts: FloatArray | float = 0.0,
    frequencies: FloatArray | None = None,
    tol: float = 1e-7,
    max_iter: int = 500,
) -> Mixture:
    """Maximise a mixture's likelihood by EM, extrapolating along each pair of steps (SQUAREM).

    Parameters
    ----------
    log_density
        From a parameter vector to the log density, components x genes. It is also tried at extrapolated vectors, so
        it must take any real vector (use logs of variances, or clip to the constraints), or return NaN.
    maximise
        The M step: from the parameters and the posterior (components x genes) to parameters that are no worse.
    parameters, proportions
        Where to start.
    pseudo_counts
        Genes added to each component's count: a Dirichlet prior on the proportions.
    frequencies
        How many genes each column stands for, if genes are binned. `maximise` gets the posterior times these.
    tol
        Stop once an EM step moves no parameter or proportion by more than this.
    max_iter
        The limit on iterations, each of about three EM steps. Reaching it gives a `ConvergenceWarning`.

    Examples
    --------
    The proportions of two known normal distributions, with no other parameter:

    >>> x = np.concatenate([np.zeros(75), np.full(25, 10.0)])
    >>> log_density = -((x - np.array([[0], [10]])) ** 2) / 2
    >>> fit = fit_mixture(lambda _: log_density, lambda same, _: same, np.empty(0), np.array([0.5, 0.5]))
    >>> fit.proportions.round(2).tolist()
    [0.75, 0.25]
    """
    n_parameters, repeats = len(parameters), 1.0 if frequencies is None else frequencies

    def em_step(state: FloatArray) -> tuple[FloatArray, float]:
        """The next state, and the objective at this one."""
        current, shares = state[:n_parameters], state[n_parameters:]
        posterior, log_likelihood = mixture_posterior(log_density(current), shares, repeats)
        if not np.isfinite(log_likelihood):
            return state, -np.inf
        if frequencies is not None:
            posterior *= frequencies
        counts = posterior.sum(axis=1) + pseudo_counts
        penalty = np.sum(pseudo_counts * np.log(np.maximum(shares, 1e-300)))
        return np.concatenate([maximise(current, posterior), counts / counts.sum()]), log_likelihood + penalty

    state = np.concatenate([parameters, proportions])
    following, objective = em_step(state)
    trace = [objective]
    while not (converged := bool(np.abs(following - state).max() <= tol)) and len(trace) <= max_iter:
        second, to_beat = em_step(following)
        with np.errstate(all="ignore"):
            state = _extrapolate(state, following, second, n_parameters)
            following, objective = em_step(state)
            if np.isfinite(objective):
                # A plain step after the jump damps its overshoot in the directions that converge quickly.
                state = following
                following, objective = em_step(state)
        if not objective >= to_beat:
            state = second
            following, objective = em_step(state)
        trace.append(objective)
    if not converged:
        warn(f"The mixture did not converge in {max_iter} iterations. Raise `max_iter` or `tol`.", ConvergenceWarning)

    parameters, proportions = state[:n_parameters], state[n_parameters:]
    posterior, log_likelihood = mixture_posterior(log_density(parameters), proportions, repeats)
    return Mixture(parameters, proportions, posterior.T, log_likelihood, np.array(trace), len(trace) - 1, converged)


def _extrapolate(start: FloatArray, first: FloatArray, second: FloatArray, n_parameters: int) -> FloatArray:
    step, bend = first - start, second - 2 * first + start
    length = np.clip(np.linalg.norm(step) / np.maximum(np.linalg.norm(bend), 1e-300), 1, 1e4)
    jumped = start + 2 * length * step + length**2 * bend
    shares = np.maximum(jumped[n_parameters:], 0.01 * second[n_parameters:])
    return np.concatenate([jumped[:n_parameters], shares / shares.sum()])
