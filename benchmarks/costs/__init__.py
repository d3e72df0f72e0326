"""Where jaxreg's time and memory go. Run it with ``python -m benchmarks.costs``."""
