"""What a new user runs first."""

import re
from pathlib import Path

import anndata as ad
import pandas as pd

import ebayes as eb
from reference import public_study


def test_the_readme_runs_as_written_and_its_results_survive_a_file(tmp_path):
    readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    session = {}
    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], session)
    session["adata"].write_h5ad(tmp_path / "leukemia.h5ad")
    saved = ad.read_h5ad(tmp_path / "leukemia.h5ad")
    for key in ("de", "pattern", "variance", "adjusted"):
        pd.testing.assert_frame_equal(eb.get.results(saved, key), eb.get.results(session["adata"], key))
    assert "de_t_BCR_ABL_vs_NEG" in saved.var
    assert set(eb.get.results(session["bulk"], "de", fdr=0.05)["stratum"]) == {"B", "NK", "T"}


def test_bcr_abl_has_183_genes_at_full_precision():
    adata = public_study("leukemia")
    chosen = adata.obs["BT"].str.startswith("B") & adata.obs["mol.biol"].isin(["BCR/ABL", "NEG"])
    eb.tl.moderated_t(adata, "mol.biol", reference="NEG", mask_obs=chosen, rng=0)
    assert len(eb.get.results(adata, "de", fdr=0.05)) == 183
