"""Products with X, whether it is dense, sparse, streamed or sharded, and its means and scales."""
