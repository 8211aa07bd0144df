"""Other tools, installed apart and measured on the same input."""
