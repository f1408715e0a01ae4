"""Ways to train with less time or memory. `benchmarks/speedups.py` measures what each one gains."""
