"""Secure sums that key holders open. docs/secure-aggregation.md has the protocol and its argument."""
