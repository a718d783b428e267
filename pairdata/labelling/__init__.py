"""`pairdata label`: videos become pairs whose flow is a model's estimate."""
