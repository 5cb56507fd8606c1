"""A small neural network, trained with Adam.

Written out in NumPy because its loss mixes quantiles, probabilities and missing targets, which scikit-learn's
networks can't take, and a deep learning library would be the largest dependency by far.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forecast.prices.history.series import Floats, Ints

Matrix = NDArray[np.float32]
# The loss's gradient with respect to the outputs, given those and the rows that they are for.
Gradient = Callable[[Matrix, Ints], Matrix]

_HIDDEN = (80, 48)
_BATCH = 256
_WARM_UP_STEPS = 30


@dataclass(frozen=True)
class Network:
    """Fully connected layers with ReLU between them."""

    weights: list[Matrix]
    biases: list[Matrix]

    def layers(self, inputs: Matrix) -> list[Matrix]:
        """The inputs, each hidden layer, and the outputs."""
        layers = [inputs]
        for weights, biases in zip(self.weights[:-1], self.biases, strict=False):
            sums = layers[-1] @ weights
            sums += biases
            layers.append(np.maximum(sums, 0, out=sums))
        return [*layers, layers[-1] @ self.weights[-1] + self.biases[-1]]

    def __call__(self, inputs: Matrix) -> Matrix:
        return self.layers(inputs)[-1]

    def gradients(self, layers: list[Matrix], gradient: Matrix) -> list[Matrix]:
        """Backpropagates the gradient at the outputs. Gives those of the weights, and then those of the biases."""
        of_weights: list[Matrix] = []
        of_biases: list[Matrix] = []
        for n in reversed(range(len(self.weights))):
            of_weights.insert(0, layers[n].T @ gradient)
            of_biases.insert(0, np.ones(len(gradient), np.float32) @ gradient)
            if n:
                gradient = gradient @ self.weights[n].T
                gradient *= layers[n] > 0
        return of_weights + of_biases


class Schedule(NamedTuple):
    """How long and how hard to train."""

    steps: int
    noise: float  # added to the standardised inputs
    learning_rate: float
    weight_decay: float


def untrained(input_count: int, outputs: Floats, random: np.random.Generator) -> Network:
    """A network with random weights, which gives about those outputs for any input."""
    sizes = [input_count, *_HIDDEN, len(outputs)]
    weights = [(random.normal(size=shape) / np.sqrt(shape[0])).astype(np.float32) for shape in pairwise(sizes)]
    weights[-1] *= 0.1
    return Network(weights, [*(np.zeros(size, np.float32) for size in _HIDDEN), outputs.astype(np.float32)])


def train(
    start: Network,
    inputs: Matrix,
    row_weights: Floats,
    loss_gradient: Gradient,
    schedule: Schedule,
    random: np.random.Generator,
) -> Network:
    """Trains a copy of `start`, on rows drawn by `row_weights`."""
    steps, noise, learning_rate, weight_decay = schedule
    weights, parts = start.weights, start.weights + start.biases
    # The weights and biases are views of one array, so that each step updates them all at once.
    values = np.concatenate(parts, axis=None)
    ends = np.cumsum([part.size for part in parts])
    views = [view.reshape(part.shape) for view, part in zip(np.split(values, ends[:-1]), parts, strict=True)]
    network = Network(views[: len(weights)], views[len(weights) :])
    all_weights = values[: ends[len(weights) - 1]]
    # Adam's running means of the gradient and of its square.
    mean, square = np.zeros((2, len(values)), np.float32)
    # Drawing fresh noise for each batch would take as long as the rest of a step.
    noise_pool = np.float32(noise) * random.standard_normal((16 * _BATCH, inputs.shape[1]), np.float32)

    batches = random.choice(len(inputs), (steps, _BATCH), p=row_weights / row_weights.sum())
    for step, rows in enumerate(batches, 1):
        batch = inputs.take(rows, axis=0)
        if noise:
            first = random.integers(len(noise_pool) - _BATCH)
            batch += noise_pool[first : first + _BATCH]
        layers = network.layers(batch)
        at_outputs = loss_gradient(layers[-1], rows) / np.float32(_BATCH)
        gradient = np.concatenate(network.gradients(layers, at_outputs), axis=None)
        rate = learning_rate * min(step / _WARM_UP_STEPS, 1) * (1.01 - step / steps)
        mean += 0.1 * (gradient - mean)
        square += 0.01 * (gradient * gradient - square)
        values -= rate / (1 - 0.9**step) * mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
        all_weights *= 1 - rate * weight_decay
    return network
