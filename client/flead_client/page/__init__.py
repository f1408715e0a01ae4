"""The page in which an annotator labels, served from their own machine. `serve` puts the parts together."""
