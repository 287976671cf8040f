"""Whole jobs on top of the runtime: streams, checks against goldens, comparisons and benchmarks."""
