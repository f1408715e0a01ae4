"""The operator's side of `privacy: secure`."""
