"""The parts from which `Sampler` composes training clips.

Tensors start with the dimensions (clips, views) unless noted. An image is (3, S, S), RGB in 0..1,
where S is the crop size. A layer is (4, S, S), with alpha last. Boxes are center x, center y, width
and height. No shape depends on a random value, so a CUDA graph can capture the sampling.

Every part draws from torch's global generator, so reordering draws changes a seeded run's result.
"""
