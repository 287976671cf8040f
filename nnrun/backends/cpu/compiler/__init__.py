"""From a kernel's name to an address that can be called: compiled once, then loaded from the cache."""
