"""Ground truth: where points of image 1 land in image 2."""
