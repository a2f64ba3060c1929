"""Corrections of stored results: keyframes, renames, merges, splits and deletions."""
