"""Scenes: frames, their order, and the edges between them, held in arrays."""
