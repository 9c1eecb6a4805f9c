"""A stored result in words, for the log and for `get.model`."""

from ebayes._messages import listed
from ebayes._store import Fit, Result
from ebayes._study import Scale


def summary_lines(result: Result, fits: list[Fit] | None = None) -> list[str]:
    """The samples, scale, design, genes and fitted model. Several strata get a line each."""
    fits = result.fits if fits is None else fits
    lines = [f"tl.{result.tool}, stored under {result.key!r}", *result.get("summary", [])]
    if fits and not fits[0].samples:
        return [*lines, *fits[0].summary]
    if fits:
        layer = fits[0].study["layer"]
        lines.append(f"Values: {'X' if layer is None else f'layer {layer!r}'}, {Scale(**fits[0].study['scale'])}")
        lines.append(f"Design: {_design(result, fits[0])}")
    if len(fits) == 1:
        lines += _fit_lines(fits[0])
    for fit in fits if len(fits) > 1 else []:
        lines.append(f"Stratum {fit.stratum!r}: {_sizes(fit)}")
    if len(fits) > 1:
        lines += [f"  {name}: {text}" for name, text in fits[0].study["columns"].items() if "slope" in text]
    lines += [f"Left out for having {why}: {listed(names)}" for why, names in result.get("left_out", {}).items()]
    return lines + [f"Skipped stratum {name!r}: {why}" for name, why in result.get("skipped", {}).items()]


def _design(result: Result, fit: Fit) -> str:
    terms = list(dict.fromkeys(fit.study["design"]["terms"]))
    shown = [term for term in terms if term != "Intercept"] or ["1"]
    text = "~ " + " + ".join(shown[:12]) + (" + ..." if len(shown) > 12 else "")
    others = [
        f"{name}={result.arguments[name]!r}" for name in ("block", "weights", "split_by") if result.arguments[name]
    ]
    return ", ".join([text, *others])


def _sizes(fit: Fit) -> str:
    others = [f"{n:,} {reason}" for reason, n in fit.study["status"].items() if reason != "tested"]
    genes = f"{fit.study['n_tested']:,} genes tested" + (f" ({', '.join(others)})" if others else "")
    return f"{len(fit.samples):,} samples, {genes}, {fit.study['n_missing']:,} missing values"


def _fit_lines(fit: Fit) -> list[str]:
    lines = [f"  {name}: {text}" for name, text in fit.study["columns"].items()]
    lines.append(f"{'Data' if fit.stratum is None else f'Stratum {fit.stratum!r}'}: {_sizes(fit)}")
    return lines + ([f"Comparisons: {listed(fit.comparisons)}"] if fit.comparisons else []) + fit.summary
