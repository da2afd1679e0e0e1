"""What several jobs do with a plane of pixels: interpolate to it, and cut it into spans."""
