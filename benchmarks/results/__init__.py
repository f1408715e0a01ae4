"""The comparisons on public data that docs/results.md is made from."""
