"""A module for each file format. Each has `read(source, like, options)`, and is imported when first needed."""
