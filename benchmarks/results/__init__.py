"""The comparisons on public data that docs/benchmarks.md is made from."""
