"""The annotator's side of `privacy: secure`."""
