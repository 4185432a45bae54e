"""A private PostgreSQL and Redis for each home, which run for as long as any process uses them."""
