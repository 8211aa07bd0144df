"""What the gate and drift read from a run, in families. `table` lists them. No I/O."""
