"""CSV, TSV and other tables in text, as people and spreadsheets save them."""

from nnrun.data.formats.delimited.outputs import read_outputs, write_csv, write_tsv
from nnrun.data.formats.delimited.reader import read

__all__ = ["read", "read_outputs", "write_csv", "write_tsv"]
