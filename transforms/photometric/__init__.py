"""Transforms that change values and move no pixel."""
