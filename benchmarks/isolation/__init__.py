"""What one heavy caller costs the others, and what it costs the router."""
