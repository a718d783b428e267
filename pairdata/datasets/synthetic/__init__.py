"""Pairs and images that are generated, and so have exact ground truth by construction."""
