"""The operator's side of `secure_sum: together`, which is Flower's SecAgg+."""
