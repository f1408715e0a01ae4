"""Where a table keeps its labels: in a column, in one for each annotator or label, in counts, or over several rows."""
