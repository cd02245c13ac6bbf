"""Vector environments that yield frames: Atari through ale-py's threads, all others through Gymnasium."""
