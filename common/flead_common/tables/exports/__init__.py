"""Step 2: an adapter for each tool's export, chosen by its signature, gives a table with a row for each answer."""
