"""Where an annotator's labels come from."""
