"""The rules of each target, as data. Every table names the source that it was read from."""
