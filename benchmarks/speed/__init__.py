"""FLEAD beside its peers, on the same work in the same run. docs/performance.md has the table."""
