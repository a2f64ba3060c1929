"""Networks, trackers, training and evaluation. Nothing here imports Ray or loads PyAV."""
