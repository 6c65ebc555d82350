"""What a range server counts."""
