"""The model that one visit fits: an encoder's mean token, projected to a few dimensions, under a small head."""
