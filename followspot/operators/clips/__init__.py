"""The video around events: recording it from a camera's packets, and cutting and rendering it."""
