"""The arguments of calls: their typed leaves, the parsers of commands and dates, and how they compare."""
