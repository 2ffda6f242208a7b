"""The draws of a native op, as the docs state them."""

import numpy as np


def rng(seed=0):
    return np.random.default_rng(seed)


class Draws:
    def __init__(self, seed):
        self._generator = rng(seed)

    def fraction(self):
        return self._generator.random()

    def between(self, low, high):
        return low + (high - low) * self.fraction()

    def below(self, bound):
        return int(self._generator.bit_generator.random_raw()) * bound >> 64
