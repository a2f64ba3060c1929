"""Delivery of events from the store's outbox to their receivers, for `run` and `serve`."""
