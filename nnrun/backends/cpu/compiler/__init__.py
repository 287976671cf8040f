"""From a kernel to an address that can be called: compiled once, then loaded from the cache."""
