"""Races between jaxreg and its peers. Run them with ``python -m benchmarks``."""
