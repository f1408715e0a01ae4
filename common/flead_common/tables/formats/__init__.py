"""Step 1: from a file's bytes to a table. `detect` tells the formats apart by content."""
