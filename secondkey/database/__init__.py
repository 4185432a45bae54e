"""PostgreSQL: the Django backend (base.py) and migrating as the tables' owner (schema.py)."""
