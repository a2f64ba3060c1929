"""Durable jobs: everything that `followspot serve` does, except HTTP."""
