"""Penalties on the coefficients, which alpha multiplies. Subclass `Penalty` to define another."""

from jaxreg.penalties._blocks import Blocks
from jaxreg.penalties._elastic_net import L1, L2, ElasticNet
from jaxreg.penalties._group import Group
from jaxreg.penalties._penalty import Penalty

__all__ = ["L1", "L2", "Blocks", "ElasticNet", "Group", "Penalty"]
