"""Runs of the trials as tables of means with their standard errors."""

import numpy as np
import pandas as pd

#: The protocol's own trials are shown for each data set and size, and over all of them.
PROTOCOL = ("Moderated t: the default", "Patterns, two conditions", "Variance classes", "Hidden factors")
NAMES = {"fdr": "FDR", "power": "Power", "any_call": "Null runs with a call", "n_calls": "Calls in a null run"}
NAMES |= {"level": "Sets with p ≤ 0.05", "right": "Share with that pattern"}


def rows(title, runs):
    """A row for each setting."""
    runs = _measurements(runs)
    measured = [name for name in runs if runs[name].dtype.kind == "f"]
    labels = sorted((name for name in runs if name not in measured), key=lambda name: name != "method")
    if title in PROTOCOL or "sva" in title:
        runs = pd.concat([runs.assign(data="**all**", n=""), runs])
    elif "level" in runs:
        labels.remove("n")
    elif "data" in labels and len(labels) > 1 and set(runs["data"]) <= {"leukemia", "chicken"}:
        labels.remove("data")
    for setting, part in runs.groupby(labels, sort=False, dropna=False):
        figures = {NAMES.get(name, name): _mean(part[name].dropna()) for name in measured}
        yield dict(zip(labels, setting, strict=True)) | {"Runs": int(part[measured].count().max())} | figures


def _measurements(runs):
    """Error rates where effects were planted and calls where none were, side by side where both trials were run."""
    if "n_right" in runs:
        # The share over all runs' genes, written for each run so that its spread gives the ratio's standard error.
        by = runs.groupby([name for name in runs if not name.startswith("n_")])
        near, right = by["n_near_0.9"].transform("mean"), by["n_right"].transform("mean")
        share = right / near + (runs["n_right"] - right / near * runs["n_near_0.9"]) / near
        return runs.drop(columns=["n_right", "n_near_0.9"]).assign(right=share)
    if "fdr" not in runs:
        return runs
    null = runs["power"].isna() if "power" in runs else np.ones(len(runs), dtype=bool)
    runs = runs.assign(fdr=runs["fdr"].mask(null), n_calls=runs["n_calls"].where(null).astype(float))
    runs = runs.assign(any_call=runs["any_call"].where(null)).dropna(axis=1, how="all")
    paired = "trial" in runs and runs["trial"].nunique() == 2 and "null" in set(runs["trial"])
    return runs.drop(columns="trial") if paired else runs


def _mean(values):
    if values.empty:
        return ""
    digits = 1 if values.mean() > 2 else 4 if 0 < values.mean() < 0.01 and values.sem() < 5e-4 else 3
    return f"{values.mean():,.{digits}f} ± {values.sem():.{digits}f}"
