"""Transforms that move pixels, and the labels with them."""
