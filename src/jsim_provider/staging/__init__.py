"""Sandboxes, and the transfers into and out of them."""
