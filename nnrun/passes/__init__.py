"""Graph to Graph, for given input shapes but for no machine in particular."""
