"""Samples of several views, finished in a worker or on the device."""
