"""Reading the folders that `pack` writes. docs/packs.md describes their format."""
