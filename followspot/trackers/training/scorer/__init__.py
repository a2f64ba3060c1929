"""Trains `longterm`'s candidate scorer on the tracker's own runs.

`episodes` cuts short videos from labelled sequences, and `effects` adds occlusions, exits and
returns to them. `rollout` tracks them and labels the candidates, `fit` trains on those, and `run`
alternates the two, so that the scorer learns from the states that its own mistakes lead to.
"""
