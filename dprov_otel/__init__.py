"""The part of dprov-otel that runs in the agent's process."""
