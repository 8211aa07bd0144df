"""Checks of the product against its own specification and DProvenanceKit's. See SPEC.md."""
