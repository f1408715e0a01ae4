"""The annotator's side of `secure_sum: anytime`."""
