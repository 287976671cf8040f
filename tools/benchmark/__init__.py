"""The published benchmarks: `make bench` and `make bench-arm`."""
