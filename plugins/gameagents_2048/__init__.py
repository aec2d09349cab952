"""2048, batched and compiled."""
