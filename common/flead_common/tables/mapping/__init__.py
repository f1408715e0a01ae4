"""Step 3: decides what each column is for, from flags, an export's format or known names.

The cells can rule a role out, but never give a column one.
"""
