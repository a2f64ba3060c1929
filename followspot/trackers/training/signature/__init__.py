"""Trains the color signature: `patches` samples objects, `fit` optimizes and `run` exports."""
