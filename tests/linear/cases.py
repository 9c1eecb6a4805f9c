"""limma's stored cases: their inputs, and a comparison of named quantities with their outputs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from formulaic import model_matrix

import reference

FOLDER = reference.STORED / "linear"


@dataclass
class Case:
    name: str
    adata: AnnData
    spec: dict
    expected: dict

    @property
    def options(self):
        return self.spec.get("options", {})

    @property
    def design(self):
        return pd.DataFrame(model_matrix(self.spec["formula"], self.adata.obs))[self.spec["design_columns"]]

    @property
    def weights(self):
        column = self.options.get("sample_weights")
        return self.adata.obs[column].to_numpy() if column else self.adata.layers.get("weights")

    @property
    def contrasts(self):
        """The case's contrasts by name, or the coefficients that it reports."""
        columns = self.spec["design_columns"]
        reported = {key.partition(":")[2] for key in self.expected}
        units = dict(zip(columns, np.eye(len(columns)).tolist(), strict=True))
        return self.spec.get("contrasts") or {name: units[name] for name in columns if name in reported}


def load(name):
    if name in reference.cases(FOLDER):
        folder, spec = FOLDER, reference.cases(FOLDER)[name]
        inputs = folder / "inputs"
        adata = reference.read_study(inputs / f"{spec['input']}.csv", inputs / f"{spec['input']}_samples.csv")
        if "weights" in spec:
            adata.layers["weights"] = reference.read_table(inputs / f"{spec['weights']}.csv").to_numpy(float).T
    else:
        folder = reference.public("reference", "linear", "public")
        spec = reference.cases(folder)[name]
        adata = _leukemia() if spec["input"] == "ALL" else reference.public_study("heart")
    expected = {key: np.asarray(value, dtype=float) for key, value in spec.get("scalars", {}).items()}
    if "file" in spec:
        table = reference.read_table(folder / spec["file"])
        expected |= {key: column.to_numpy(float) for key, column in table.items()}
        if len(table) == adata.n_vars:
            adata = adata[:, table.index].copy()
    return Case(name, adata, spec, expected)


def _leukemia():
    adata = reference.public_study("leukemia")
    adata = adata[adata.obs["BT"].str.startswith("B") & adata.obs["mol.biol"].isin(["BCR/ABL", "NEG"])].copy()
    adata.obs["status"] = np.where(adata.obs["mol.biol"] == "NEG", "NEG", "POS")
    return adata
