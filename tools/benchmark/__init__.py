"""The published benchmarks: `make bench` and the `make bench-*` targets."""
