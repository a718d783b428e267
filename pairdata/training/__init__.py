"""Recipes, exporters and metrics."""
