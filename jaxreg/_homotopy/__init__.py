"""Exact starts for the lasso, which the path then certifies like any other."""
