"""Targets and hardware primitives, as data."""

from rise.hardware.copies import CP_ASYNC, LDMATRIX, STMATRIX, TMA
from rise.hardware.tensor_cores import MMA_SYNC, WGMMA

PRIMITIVES = (*WGMMA, *MMA_SYNC, TMA, CP_ASYNC, LDMATRIX, STMATRIX)
