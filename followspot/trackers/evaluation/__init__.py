"""Runs a tracker on labelled sequences, and scores its results."""
