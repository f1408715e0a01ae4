"""Step 2: recognises an annotation tool's export by its keys, and reshapes it to one row for each answer."""
