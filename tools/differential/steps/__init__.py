"""The steps that grow a graph. Each takes a scope and a value, and gives a new value, or None if it does not suit.

Floats stay of order 1, and no axis is ever empty, so any step may follow any other.
"""
