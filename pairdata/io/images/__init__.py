"""Image files: their headers, and one decoder for each format."""
