"""CSV, TSV and other tables in text, as people and spreadsheets save them."""

from nnrun.data.formats.delimited.outputs import read_outputs, write_csv, write_tsv
from nnrun.data.formats.delimited.reader import arrivals, divides, read

__all__ = ["arrivals", "divides", "read", "read_outputs", "write_csv", "write_tsv"]
