"""The layer support report."""
