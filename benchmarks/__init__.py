"""Benchmarks on real processes. Each checks its answers. Run one from the checkout: `python -m benchmarks.NAME`."""
