"""Null p-values keep their level under every option, and the default's lists their false discovery rate."""

import numpy as np
import pytest

import ebayes as eb
import trials
from linear.nulls import OPTIONS, block_option, null_pvalues

BLOCKS = {f"10 blocks of {k}, between={b}": block_option(10, k, b) for k in (2, 3) for b in (False, True)}


@pytest.mark.parametrize("name", [*OPTIONS, *BLOCKS])
def test_four_to_six_percent_of_null_pvalues_are_below_five(name):
    pval = null_pvalues((OPTIONS | BLOCKS)[name], np.random.default_rng(0), 20_000)
    assert 0.04 < np.mean(pval < 0.05) < 0.06


def test_the_false_discovery_rate_holds_on_real_noise():
    noise, rng, scores = trials.leukemia_noise(), np.random.default_rng(0), []
    for _ in range(20):
        adata = trials.draw(noise, "means", 10, rng)
        eb.tl.moderated_t(adata, "group")
        scores.append(trials.score(adata.var["de_padj"] <= 0.05, adata.var["planted"]))
    assert np.mean([score["fdr"] for score in scores]) < 0.1
    assert np.mean([score["power"] for score in scores]) > 0.3
