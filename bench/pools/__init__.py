"""What a prefill pool and routing by adapter are worth, on simulated engines."""
