"""Write results to their slots and read them back. No other code knows the names of slots."""

from ebayes._store._layers import LayerRecord, pseudobulk_columns, record_pseudobulk, recorded_scale, write_step
from ebayes._store._objects import check_writable, in_memory, modality
from ebayes._store._output import Output, Table
from ebayes._store._read import Fit, Result, read
from ebayes._store._write import Fitted, check_key_is_free, write_fits, write_table

__all__ = [
    "Fit",
    "Fitted",
    "LayerRecord",
    "Output",
    "Result",
    "Table",
    "check_key_is_free",
    "check_writable",
    "in_memory",
    "modality",
    "pseudobulk_columns",
    "read",
    "record_pseudobulk",
    "recorded_scale",
    "write_fits",
    "write_step",
    "write_table",
]
