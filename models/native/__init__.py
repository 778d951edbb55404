"""The C source of the native engine, and the commands that compile it."""
