"""Writing a dataset as a pack. docs/packs.md describes the format, and `datasets/packed` reads it."""
