"""Where spans and the runs derived from them are kept."""
