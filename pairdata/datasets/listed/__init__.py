"""The base for pairs that are listed as files, each with its stored ground truth."""
