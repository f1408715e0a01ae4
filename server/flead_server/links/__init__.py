"""Labelling from a link: personal links and sign-ups, whose browsers send one-visit uploads over HTTP."""
