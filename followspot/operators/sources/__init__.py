"""Frame sources: recordings and cameras. `factory` creates them, and `base` is their interface."""
