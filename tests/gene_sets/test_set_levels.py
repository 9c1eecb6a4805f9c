"""The gene-set tests hold their level on shuffled labels of the leukemia data."""

import numpy as np
import pandas as pd
import pytest

import ebayes as eb
import trials
from benchmarks.calibration import gene_sets


@pytest.fixture(scope="module")
def levels():
    noise, rng = trials.leukemia_noise(), np.random.default_rng(0)
    rows = [row for n in [6, 12, 20] * 14 for row in gene_sets.run(noise, n, rng)]
    return pd.DataFrame(rows).groupby(["sets", "method"])["level"].agg(["mean", "sem"])


@pytest.mark.parametrize(
    ("sets", "method"),
    [
        *(("random", method) for method in gene_sets.TESTS),
        ("correlated", "competitive, estimated correlation"),
        ("correlated", "self-contained"),
    ],
)
def test_level(levels, sets, method):
    mean, error = levels.loc[sets, method]
    assert 0.003 < mean < min(0.05 + 2.5 * error, 0.08)


def test_the_self_contained_test_holds_with_missing_values_and_weights():
    noise, rng, pvalues = trials.leukemia_noise(), np.random.default_rng(1), []
    model = eb.stats.linear_model(np.column_stack([np.ones(8), np.arange(8) % 2]), [0, 1])
    for _ in range(150):
        values = noise[np.ix_(rng.choice(len(noise), 8, replace=False), rng.choice(noise.shape[1], 600))]
        values[rng.random(values.shape) < 0.15] = np.nan
        weights, sets = rng.uniform(0.5, 2, values.shape), np.repeat(np.eye(30), 20, axis=0)
        pvalues.append(eb.stats.self_contained_test(values, model, sets, weights=weights).pval)
    assert 0.015 < np.mean(np.array(pvalues) <= 0.05) < 0.06
