"""One module per agent framework. Each has a `register` that switches its tracing on."""
