"""Webhooks: queueing each change, sending it, and recording what became of it."""
