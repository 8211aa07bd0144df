"""Batching that sheds by priority, keeps what is critical, and accounts for every span."""
