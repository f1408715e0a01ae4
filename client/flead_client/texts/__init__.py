"""An annotator's side of a study that hands out its texts."""
