"""Layers, sizes and tensor functions that several networks share."""
