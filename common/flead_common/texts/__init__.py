"""A study that hands out its texts: what travels to an annotator, and the counts that come back."""
