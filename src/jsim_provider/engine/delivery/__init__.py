"""Delivery of notifications, whatever their format: durable, in order, numbered, retried and bounded."""
