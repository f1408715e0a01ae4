"""A new rater judges the labels that FLEAD and the vote got wrong (the FLEAD paper, section 6.4.2)."""
