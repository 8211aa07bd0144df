"""Run an agent's command with a private receiver, and bring the verdict to the pull request."""
