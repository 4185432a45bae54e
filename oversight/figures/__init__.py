"""What the gate has done, counted by week, and read back in time that does not grow with the requests."""
