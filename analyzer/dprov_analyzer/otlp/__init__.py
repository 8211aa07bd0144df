"""Bytes and files to spans, and back."""
