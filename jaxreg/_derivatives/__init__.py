"""Derivatives of fitted models, from their optimality conditions."""
