"""Loaders, and their batches: order, retries, workers, resuming and the copy to the device."""
