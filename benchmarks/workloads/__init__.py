"""The spans that are measured on. The same arguments give the same spans."""
