"""SQL statements to actions, with sqlglot. Nothing is run."""
