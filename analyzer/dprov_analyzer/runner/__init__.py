"""Runs an agent's command with a private receiver, and brings the verdict to the pull request."""
