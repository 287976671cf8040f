"""Users' input and output files."""
