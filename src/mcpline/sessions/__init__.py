"""What the session handler keeps and does for each identity."""
