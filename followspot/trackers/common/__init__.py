"""What the tracker families share: re-detection, the search step and box bias correction."""
