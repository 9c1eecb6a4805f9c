"""What a tool hands over to be stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ebayes._typing import FloatArray


@dataclass(frozen=True)
class Table:
    """How `get.results` lays out some of the values for each gene."""

    #: The columns: names of fields, or a mapping from each column's name to its field.
    columns: Sequence[str] | Mapping[str, str]
    #: The columns to sort by, ascending. ``"-t"`` sorts by descending absolute value. A gene whose first one is NaN
    #: was not tested.
    order: Sequence[str]
    #: The column that `fdr` filters on, and that `min_log2fc` filters on.
    fdr: str
    effect: str | None = None
    #: Further fields, shown with `details=True`.
    details: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Output:
    """The results of one fit, for the genes and samples that it used."""

    #: Fields with a value for each gene, or genes x comparisons. Labels come as a `pd.Categorical`, or as a list with
    #: one for each comparison.
    genes: Mapping[str, Any]
    #: The fields that go to `var` as `<key>_<name>`: names, or a mapping from each name to its field.
    headline: Sequence[str] | Mapping[str, str] = ()
    #: The tables of `get.results`, under the values of its `test` argument. The first is the default.
    tables: Mapping[str, Table] = field(default_factory=dict)
    comparisons: Sequence[str] = ()
    #: Arrays with genes on axis 0, for `varm["<key>_<name>"]`. `"posterior"` is what `get.posteriors` returns:
    #: genes x classes, or genes x comparisons x classes.
    matrices: Mapping[str, FloatArray] = field(default_factory=dict)
    #: The labels of the last axis of those matrices.
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: Samples x factors, for `obsm["X_<key>_<name>"]`, or `obsm["X_<key>"]` under the name "".
    scores: Mapping[str, FloatArray] = field(default_factory=dict)
    #: A number for each sample, for `obs["<key>_<name>"]`.
    samples: Mapping[str, FloatArray] = field(default_factory=dict)
    #: Samples x genes of log2 values for plots, for the layer of that name. They are refused in tests.
    layers: Mapping[str, FloatArray] = field(default_factory=dict)
    #: Hyperparameters, convergence and small tables, for `get.model`.
    model: Mapping[str, Any] = field(default_factory=dict)
    #: Sentences for the log and for `get.model`.
    summary: Sequence[str] = ()
