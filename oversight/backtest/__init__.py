"""What a candidate policy would have decided about the requests on record."""
