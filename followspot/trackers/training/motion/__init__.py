"""Trains the network that proposes boxes for the `motion` operator, on generated scenes."""
