"""What noisy values give away, and the scores that weigh it against error (Alkaabi 2024)."""

import math
from typing import Literal

import numpy as np
from scipy.special import entr

from dpreport.model import Floats

Hybrid = Literal["hybrid-pg", "hybrid-nmi"]

# The privacy metric that each hybrid score weighs against `sse`.
HYBRIDS: dict[Hybrid, str] = {"hybrid-pg": "privacy_gain", "hybrid-nmi": "nmi"}


def _entropies(joint: Floats) -> tuple[Floats, Floats, Floats]:
    """H(X), H(Y) and H(X, Y) in nats, from counts with X and Y as the last two axes."""
    p = joint / joint.sum(axis=(-2, -1), keepdims=True)
    return entr(p.sum(-1)).sum(-1), entr(p.sum(-2)).sum(-1), entr(p).sum((-2, -1))


def nmi(joint: Floats) -> Floats:
    """2 I(X; Y) / (H(X) + H(Y)), and 0 where neither varies."""
    x, y, both = _entropies(joint)
    return np.asarray(2 * np.maximum(x + y - both, 0) / np.maximum(x + y, 1e-12))


def conditional_entropy(joint: Floats, width: float) -> Floats:
    """How wide an attacker's doubt about X stays after seeing Y, in X's units."""
    _, y, both = _entropies(joint)
    return np.asarray(np.exp(both - y) * width)


def interval_width(scale: float, span: float) -> float:
    """The width of the interval around a noisy value that holds the true one 95% of the time."""
    return min(2 * scale * math.log(20), span)


def hybrid_score(rule: Hybrid, weight: float, sse: Floats, privacy: Floats) -> Floats:
    """Higher is better under hybrid-pg, and lower under hybrid-nmi."""
    return (1 - weight) * (1 - sse if rule == "hybrid-pg" else sse) + weight * privacy
