"""Decoded images, flow and depth on local disk."""
