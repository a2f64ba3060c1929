"""Scalar functions for scores and running averages."""

import math


def compute_ema_alpha(seconds: float, time_constant: float) -> float:
    """Return the weight of a new value in an exponential moving average, after `seconds`."""
    return -math.expm1(-seconds / time_constant)


def sigmoid(logit: float) -> float:
    """Return the logistic function of `logit`, in a form that cannot overflow."""
    return 0.5 + 0.5 * math.tanh(logit / 2)
