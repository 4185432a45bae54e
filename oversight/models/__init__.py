"""One file for each feature that keeps rows of its own."""
