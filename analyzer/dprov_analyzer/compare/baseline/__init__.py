"""What the goldens of one context agree on, and how a candidate departs from it."""
