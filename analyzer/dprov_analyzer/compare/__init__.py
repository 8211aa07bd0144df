"""Two runs, or many, to findings. No I/O."""
