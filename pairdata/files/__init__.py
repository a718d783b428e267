"""Readers for what is on disk."""
