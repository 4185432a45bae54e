"""The gate's long-running processes: web, worker and scheduler, and the supervisor that runs them together."""
