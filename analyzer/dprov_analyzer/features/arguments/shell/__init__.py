"""Shell commands to actions, with tree-sitter. Nothing is run."""
