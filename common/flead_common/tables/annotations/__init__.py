"""Step 4: rows become items and their labels, for one annotator, for all of them, or with no labels."""
