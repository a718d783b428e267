"""The choice of a crop window in each view. No pixel is read here."""
