"""Read expression tables, sample sheets and gene annotations."""

from ebayes._read._match import read_tables

__all__ = ["read_tables"]
