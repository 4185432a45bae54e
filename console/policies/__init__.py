"""Reading, trying and changing policy."""
