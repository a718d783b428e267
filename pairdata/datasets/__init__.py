"""Datasets of images and of pairs: the bases, and the ways to combine them."""
