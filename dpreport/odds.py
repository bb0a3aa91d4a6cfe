"""What an ε means to someone who is guessing."""

import math


def certainty(epsilon: float) -> float:
    """The most that someone who was 50% sure can become."""
    return 1 / (1 + math.exp(-epsilon))


def advantage(epsilon: float, delta: float = 0) -> float:
    """The most by which any test's true-positive rate can exceed its false-positive rate."""
    return 1 - 2 * (1 - delta) * (1 - certainty(epsilon))
