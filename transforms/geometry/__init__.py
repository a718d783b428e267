"""Matrices, warps and cameras. No pixel is touched here."""
