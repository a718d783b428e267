"""Datasets over a user's own tables, folders, frames and objects."""
