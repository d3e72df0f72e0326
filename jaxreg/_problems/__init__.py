"""A model on the folds of a data set, in the units of X: what selection and the front ends fit."""
