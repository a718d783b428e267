"""From a plan to a sample: images, labels, poses and the compact form."""
