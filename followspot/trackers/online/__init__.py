"""The trackers that learn each target online: MDNet, SAMDNet, ADNet and the relation network.

A `*_network` module holds the torch network, online updates included, and a `*_model` module holds
the tracking step, which runs that network through an engine and does not import torch. Attributes
that hold parameters are tensor names in weights files, so they cannot be renamed.

A box is an array of (center x, center y, width, height), in crop pixels.
"""
