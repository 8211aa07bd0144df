"""The gate on real agents that repeat the same tasks: false alarms, and faults caught."""
