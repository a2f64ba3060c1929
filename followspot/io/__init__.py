"""Files and URLs: atomic writes, text decoding, target and result tables, and images."""
