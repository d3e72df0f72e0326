"""Folds, alpha grids, scores and the choice of alpha."""
