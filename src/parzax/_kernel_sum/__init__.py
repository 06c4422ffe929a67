"""The tiled sum over all pairs of queries and samples. `dispatch` chooses how each is done."""
