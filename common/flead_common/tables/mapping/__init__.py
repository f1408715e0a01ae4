"""Step 3: what each column is for, from flags, a tool's signature or known names.

What the cells hold may veto a mapping, and never makes one.
"""
