"""From an instruction and an annotator's labels to an answer."""
