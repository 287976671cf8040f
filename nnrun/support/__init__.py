"""Reports on a model, the rules of device runtimes, and the mends that get a file past those rules."""
