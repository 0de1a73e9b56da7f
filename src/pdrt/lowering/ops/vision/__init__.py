"""Detection and warping."""
