"""Weights files, and the engines that run them: ONNX Runtime on a CPU, torch on a GPU."""
