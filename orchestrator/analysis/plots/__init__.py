"""The charts of a sweep, over the datasets of `layout.py`. Importing one of these imports altair."""
