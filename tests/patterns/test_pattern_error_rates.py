"""A quick, seeded share of the trials on real noise."""

import numpy as np
import pandas as pd
import pytest

import ebayes as eb
from benchmarks.calibration.patterns import called, draw_patterns, pattern_accuracy
from trials import draw, leukemia_noise, score


@pytest.fixture(scope="module")
def noise():
    return leukemia_noise()


def test_the_default_holds_its_fdr_with_the_power_of_the_moderated_t(noise):
    rng = np.random.default_rng(0)
    studies = [draw(noise, "means", n, rng) for n in (6, 10, 20) * 10]
    found = {
        method: pd.DataFrame([score(called(adata, method), adata.var["planted"]) for adata in studies]).mean()
        for method in ("moderated", "moderated_t")
    }
    assert found["moderated"]["fdr"] <= 0.06
    assert found["moderated"]["power"] >= 0.9 * found["moderated_t"]["power"]


def test_many_effects_of_one_size_do_not_inflate_the_fdr(noise):
    rng, runs = np.random.default_rng(0), []
    for _ in range(12):
        adata, planted = draw(noise, "null", 16, rng), np.arange(4000) < 1600
        adata.X[8:] += planted * rng.choice([-2, 2], 4000) * noise.std(axis=0).mean()
        runs.append(score(called(adata, "moderated"), planted))
    assert pd.DataFrame(runs)["fdr"].mean() <= 0.07


def test_the_default_seldom_calls_a_gene_in_a_null_study(noise):
    rng = np.random.default_rng(0)
    assert np.mean([called(draw(noise, "null", n, rng), "moderated").any() for n in (6, 10, 20) * 15]) <= 0.1


def test_a_pattern_with_probability_near_90_percent_is_about_as_often_right(noise):
    rng, counts = np.random.default_rng(0), []
    for sizes in [(4, 4, 4), (4, 4, 4, 4)] * 10:
        adata = draw_patterns(noise, sizes, rng, share=0.2)
        eb.tl.patterns(adata, "group")
        counts.append(pattern_accuracy(adata))
    total = pd.DataFrame(counts).sum()
    assert total["n_near_0.9"] > 200
    assert total["n_right"] / total["n_near_0.9"] >= 0.87
