"""What an answer states, and what can be wrong with it."""
