"""Datasets of images and of pairs. Their public names are exported from `pairdata`."""
