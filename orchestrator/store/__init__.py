"""The store: the only record of what has been trained. docs/store.md describes its format."""
