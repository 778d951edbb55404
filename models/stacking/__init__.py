"""Many runs as one model: its weights, layers, batches and random draws."""
