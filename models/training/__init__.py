"""The training protocol, decoding, and what they need of a device."""
