"""The reply check: what a draft claims, against what is on record for its customer."""
