"""The plots of an analysis of counts show the stored fit."""

import numpy as np
import pytest

import ebayes as eb


@pytest.fixture
def adata():
    adata = eb.datasets.simulated_counts(8, 400)
    adata.obs_names = [f"$s_{i}$" for i in range(8)]
    eb.tl.moderated_t(adata, "condition")
    return adata


def test_voom_trend_draws_each_tested_gene_and_the_curve(adata):
    genes, curve = eb.pl.voom_trend(adata).lines
    tested = adata.var["de_t"].notna().to_numpy()
    np.testing.assert_allclose(genes.get_xdata()[tested], np.log2(adata.X[:, tested] + 0.5).mean(axis=0))
    assert np.isnan(genes.get_xdata()[~tested]).all()
    np.testing.assert_array_equal(curve.get_xydata(), eb.get.model(adata).voom_trend)


def test_library_sizes_draws_each_group_in_its_colour(adata):
    adata.uns["condition_colors"] = ["#112233", "#445566"]
    ax, model = eb.pl.library_sizes(adata), eb.get.model(adata)
    ax.figure.canvas.draw()
    assert [line.get_color() for line in ax.lines[1:]] == ["#112233", "#445566"]
    points = np.vstack([line.get_xydata() for line in ax.lines[1:]])
    np.testing.assert_array_equal(points.T, [model.library_sizes, model.scale_factors])
    assert rf"\$s_{model.library_sizes.argmin()}\$" in [text.get_text() for text in ax.texts]


def test_plots_say_what_they_need(adata):
    eb.tl.moderated_t(adata, "condition", counts=eb.Counts(voom=False))
    with pytest.raises(ValueError, match="without voom"):
        eb.pl.voom_trend(adata)
    eb.pp.log_cpm(adata)
    eb.tl.moderated_t(adata, "condition", layer="log_cpm")
    with pytest.raises(ValueError, match="needs a fit to counts"):
        eb.pl.library_sizes(adata)
