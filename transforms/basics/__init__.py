"""What every layer needs: checks of arguments, randomness, and plain data."""
