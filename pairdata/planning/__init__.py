"""Jitter, and the choice of a window in each view, which give a sample's `Plan`. No image is rendered here."""
