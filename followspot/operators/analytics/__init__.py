"""Operators that turn observations into events: lines, zones and the target lifecycle."""
