"""Turn AnnData or MuData and the shared arguments into one checked study. Input errors are raised here."""

from ebayes._study._blocks import expression_of
from ebayes._study._build import Strata, build_strata, read_values
from ebayes._study._columns import categories, design_column, find_level, is_missing, label
from ebayes._study._design import Design
from ebayes._study._request import Contrasts, Data, InputScale, Level, Mask, Names, Request, Weights, as_list
from ebayes._study._restore import describe, describe_columns, restore
from ebayes._study._scale import Scale
from ebayes._study._source import Source
from ebayes._study._study import Study, Values

__all__ = [
    "Contrasts",
    "Data",
    "Design",
    "InputScale",
    "Level",
    "Mask",
    "Names",
    "Request",
    "Scale",
    "Source",
    "Strata",
    "Study",
    "Values",
    "Weights",
    "as_list",
    "build_strata",
    "categories",
    "describe",
    "describe_columns",
    "design_column",
    "expression_of",
    "find_level",
    "is_missing",
    "label",
    "read_values",
    "restore",
]
