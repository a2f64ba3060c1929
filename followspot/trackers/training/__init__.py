"""Training for every tracker: the corpus, the clip sampler, the loop and the exporter."""
