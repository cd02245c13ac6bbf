"""Labels frames, and trains the detector on the labels."""
