"""Scoring a model on pairs, as the benchmarks do."""
