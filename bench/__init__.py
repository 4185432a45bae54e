"""Benchmarks: `uv run python -m bench ROW`. docs/performance.md has the method and the current figures."""
