"""Matrices, warps and cameras. Nothing in this package touches pixels."""
