"""What the goldens of one case agree on, and how a candidate differs from that. No I/O."""
