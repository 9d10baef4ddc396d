"""How busy bulk work keeps simulated engines, and what it costs interactive requests."""
