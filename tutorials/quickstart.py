"""The four analyses on 128 leukemia patients. Writes figures and an .h5ad file to ./ebayes_quickstart."""

from pathlib import Path

import matplotlib

import ebayes as eb

matplotlib.use("agg")
folder = Path("ebayes_quickstart")
folder.mkdir(exist_ok=True)
adata = eb.datasets.leukemia()
common = adata.obs["subtype"].isin(["NEG", "BCR/ABL", "ALL1/AF4"])
b_lineage = (adata.obs["lineage"] == "B") & adata.obs["subtype"].isin(["NEG", "BCR/ABL"])


def report(question, key, columns, ax):
    print(f"\n== {question}\n{eb.get.model(adata, key)}\n")
    print(eb.get.results(adata, key)[["gene", *columns]].head(5).to_string(index=False, float_format="{:.3g}".format))
    ax.figure.savefig(folder / f"{key}.png", dpi=130)


eb.tl.moderated_t(adata, "subtype", reference="NEG", mask_obs=b_lineage)
report("Which genes differ?", "de", ["comparison", "log2fc", "t", "padj"], eb.pl.volcano(adata, "de"))

eb.tl.patterns(adata, "subtype", covariates="lineage", mask_obs=common)
report("Which groups share a mean?", "pattern", ["pattern", "prob", "qval"], eb.pl.pattern_proportions(adata))

eb.tl.variance_classes(adata, "lineage", reference="B")
report("Which genes differ in spread?", "variance", ["variance_class", "qval"], eb.pl.variance_spread(adata))

eb.tl.factor_adjusted_t(adata, "subtype", reference="NEG", mask_obs=b_lineage)
report("What if hidden factors are removed?", "adjusted", ["log2fc", "t", "padj"], eb.pl.discoveries(adata))

eb.pl.diagnostics(adata, "de").savefig(folder / "de_diagnostics.png", dpi=100)
adata.write_h5ad(folder / "leukemia.h5ad")
print(f"\nFigures and results are in {folder.resolve()}")
