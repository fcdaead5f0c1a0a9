"""The synchronous separator: rebuild schedule and saved state."""
