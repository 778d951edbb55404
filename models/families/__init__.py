"""Each file or folder here registers a model family or a cell, just as an extension does."""
