"""Runs seeded random graphs in every way that nnrun can, and holds each against the reference backend."""
