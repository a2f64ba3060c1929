"""The Siamese trackers: SiamFC, SiamFC with fusion and memory, SiamFC+ and SiamRPN+.

A `*_network` module holds the torch network, and a `*_model` module holds the tracking step, which
runs that network through an engine and does not import torch. Attributes that hold parameters are
tensor names in weights files, so they cannot be renamed.
"""
