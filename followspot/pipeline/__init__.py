"""The pipeline spec, the per-frame loop and its placements."""
