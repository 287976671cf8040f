"""The inputs of a job: from what the user names, to parts that a model runs."""
