"""Normalisation by evaluation: from patterns to a list of stages in the index form.

Views become index arithmetic, tuples become one array for each field, and each array that is computed becomes a
stage, with the axes of the maps around it in front. Which stages to fuse is decided later.
"""

from rise.ir.normalise.evaluation import normalise

__all__ = ["normalise"]
