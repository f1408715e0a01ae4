"""The things that annotators label, and the labels that they give."""
