"""For each task whose items are not plain texts, a `layout` function that finds them in a table."""
