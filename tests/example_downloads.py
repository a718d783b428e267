"""Generated stand-ins for the published datasets that the adapters' examples open. See example_files.py."""
