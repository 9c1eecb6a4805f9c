"""The embedded leukemia study."""

from importlib.resources import files

import numpy as np
import pandas as pd
from anndata import AnnData

CREDIT = "Chiaretti et al. 2004, as distributed in Bioconductor's ALL 1.40.0 by Xiaochun Li"


def leukemia() -> AnnData:
    """Microarrays of 128 patients with acute lymphoblastic leukemia: 12,625 probe sets, on the log2 scale.

    The values are rounded to three decimals. The data are from Chiaretti et al. 2004, as distributed in Bioconductor's
    ALL 1.40.0 by Xiaochun Li, under the Artistic License 2.0.

    Returns
    -------
    Patients x probe sets. `obs` has `lineage` (B or T), `stage` (B1 to T4), `subtype` (the molecular abnormality, or
    NEG for none), `sex` and `age`. A few values of the last two are missing.

    Examples
    --------
    >>> leukemia().shape
    (128, 12625)
    """
    folder = files("ebayes.datasets")
    with (folder / "leukemia.npz").open("rb") as file, np.load(file) as stored:
        # Thousandths as deviations from each gene's median, which compress to half the size.
        values = (stored["median"].astype(float) + stored["deviation"].T) / 1000
        genes = stored["genes"].astype(str)
    with (folder / "leukemia_samples.csv").open("rb") as file:
        categories = dict.fromkeys(["lineage", "stage", "subtype", "sex"], "category")
        samples = pd.read_csv(file, dtype={"sample": str, "age": float, **categories}).set_index("sample")
    uns = {"source": {"credit": CREDIT, "licence": "Artistic-2.0"}}
    return AnnData(np.ascontiguousarray(values), obs=samples, var=pd.DataFrame(index=genes), uns=uns)
