"""Comparing requests, the audit log and what each system of record lists."""
