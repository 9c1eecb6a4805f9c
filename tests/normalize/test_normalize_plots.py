"""What the plots of samples and arrays draw."""

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.spatial.distance import pdist

import ebayes as eb
from reference import assert_close


def test_densities_integrate_to_one_and_coincide_after_quantiles(leukemia):
    adata = leukemia[::16, :3000].copy()
    adata.X = 2**adata.X
    adata.uns["lineage_colors"] = ["#111111", "#222222"]
    eb.pp.normalize_between_samples(adata, input_scale="linear")
    before, after = eb.pl.densities_before_after(adata, color="lineage").axes
    x, y = before.lines[0].get_data()
    assert_close([np.trapezoid(y, x), np.trapezoid(x * y, x)], [1, np.log2(adata.X[0]).mean()], 5e-3)
    assert np.ptp([line.get_ydata() for line in after.lines], axis=0).max() < 1e-3
    assert [line.get_color() for line in before.lines] == [
        "#222222" if v == "T" else "#111111" for v in adata.obs["lineage"]
    ]


def test_the_drawn_curves_are_what_was_subtracted_even_after_saving(arrays, tmp_path):
    arrays.layers["w"][0, :10] = 0
    eb.pp.normalize_within_arrays(arrays, tip="tip", weights="w")
    arrays.write_h5ad(tmp_path / "a.h5ad")
    saved = anndata.read_h5ad(tmp_path / "a.h5ad")
    assert [len(ax.lines[0].get_xdata()) for ax in eb.pl.dye_bias_by_array(saved).axes] == [1190, 1200, 1200, 1200]
    ax = eb.pl.dye_bias(saved, sample="c", ax=plt.subplots()[1])
    a, curve = ax.lines[-1].get_data()
    order = 900 + np.argsort(arrays.layers["A"][2, 900:])
    assert_close(curve, eb.stats.lowess(a, arrays.layers["M"][2, order]))
    with pytest.raises(ValueError, match="normalize_within_arrays"):
        eb.pl.dye_bias(saved, "M")


@pytest.mark.parametrize("pairwise", [False, True])
def test_the_map_keeps_the_leading_distances(pairwise):
    values = np.random.default_rng(0).normal(size=(5, 200))
    leading = values[:, np.argsort(values.var(axis=0))[-50:]]
    expected = pdist(values, lambda u, v: np.sort((u - v) ** 2)[-50:].mean()) if pairwise else pdist(leading) ** 2 / 50
    assert_close(pdist(eb.stats.map_of_samples(values, n_top=50, pairwise=pairwise).coordinates) ** 2, expected)


def test_the_map_separates_lineages_in_any_order_of_samples(leukemia):
    b, t = (line.get_xdata() for line in eb.pl.mds(leukemia, color="lineage").lines)
    assert b.max() < t.min()
    assert_close(eb.pl.mds(leukemia[::-1], color="lineage").lines[1].get_xdata()[::-1], t)


def test_a_number_gets_a_colour_bar_and_few_samples_get_names(leukemia):
    adata = leukemia[:10, :1000].copy()
    adata.obs["cost in $"] = [np.nan, *range(9)]
    ax = eb.pl.mds(adata, color="cost in $")
    assert ax.figure.axes[1].get_ylabel() == r"cost in \$ (grey: no value)"
    assert {text.get_text() for text in ax.texts} == set(adata.obs_names)


@pytest.mark.parametrize("pairwise", [False, True])
def test_the_map_hardly_moves_when_no_gene_is_complete(leukemia, pairwise):
    values = leukemia.X[::4, :4000]
    gappy = np.where(np.random.default_rng(0).random(values.shape) < 0.3, np.nan, values)
    whole, found = (eb.stats.map_of_samples(v, pairwise=pairwise).coordinates[:, 0] for v in (values, gappy))
    assert np.abs(found - whole).max() < 0.15 * np.ptp(whole)
