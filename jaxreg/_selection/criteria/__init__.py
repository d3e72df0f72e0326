"""Choosing a penalty from one path on all rows, without folds."""
