"""Penalties on the coefficients, which alpha multiplies. Subclass `Penalty` to define another."""

from jaxreg.penalties._blocks import Blocks
from jaxreg.penalties._concave import MCP, SCAD
from jaxreg.penalties._elastic_net import L1, L2, ElasticNet
from jaxreg.penalties._group import Group
from jaxreg.penalties._penalty import Penalty
from jaxreg.penalties._sparse_group import SparseGroup

__all__ = ["L1", "L2", "MCP", "SCAD", "Blocks", "ElasticNet", "Group", "Penalty", "SparseGroup"]
