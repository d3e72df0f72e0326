"""Whole grids of problems: blocks of alphas, warm starts and working sets."""
