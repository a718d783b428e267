"""Where bytes come from, one decoder for each format, and the cache."""
