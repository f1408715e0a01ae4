"""From a file's bytes to a table, one format a module. `detect` tells them apart by content."""
