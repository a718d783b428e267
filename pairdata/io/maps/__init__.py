"""Per-pixel ground truth in files: flow, depth, disparity, masks and further maps."""
