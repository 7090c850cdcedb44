"""What an audit found. Nothing here imports torch."""
