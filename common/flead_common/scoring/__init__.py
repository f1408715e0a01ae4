"""How good a model is, from sums over held-out items that many annotators can add."""
