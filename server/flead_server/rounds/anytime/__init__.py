"""The operator's side of `secure_sum: anytime`."""
