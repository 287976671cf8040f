"""Feeds nnrun damaged models. Every outcome must be a result or an NnrunError."""
