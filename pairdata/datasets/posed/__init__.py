"""The base for scenes whose frames have cameras, and so give their ground truth by depth and pose."""
