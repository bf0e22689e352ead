"""The two kinds of network, with gradients from JAX and the optimiser from Optax. Importing this takes a second.

A network here is only a layout. Its weights are one flat array, which is passed to each method: that compiles in half
the time that separate arrays take.
"""

import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike

from pymethis.arrays import Singles

type Layers = dict[str, Array]
type Shapes = dict[str, tuple[int, ...]]
type State = tuple[ArrayLike, optax.OptState]

COMPONENTS = 5
WIDENINGS = np.linspace(-0.1, 0.5, 7, dtype=np.float32)  # the logs of factors on the components' spreads
_UNITS = 48
_ROUGH_WEIGHT = 0.2
_LARGEST_GRADIENT = 5.0


def _compiled(method: Callable[..., Any]) -> Any:
    """Compile for each layout, to one thread: results then do not depend on the cores, and networks train abreast."""
    options = {"xla_cpu_multi_thread_eigen": False, "xla_backend_optimization_level": 1}
    return jax.jit(method, static_argnums=0, compiler_options=options)


def _optimiser(rate: ArrayLike, decay: ArrayLike) -> optax.GradientTransformation:
    return optax.chain(optax.clip_by_global_norm(_LARGEST_GRADIENT), optax.adamw(rate, b2=0.99, weight_decay=decay))


def _layer_shapes(name: str, inputs: int, outputs: int) -> Shapes:
    return {name: (inputs, outputs), f"{name} bias": (outputs,)}


def _apply(layers: Layers, name: str, inputs: Array) -> Array:
    return inputs @ layers[name] + layers[f"{name} bias"]


@dataclass(frozen=True)
class Network(ABC):
    """A trunk of ReLU layers of these `widths`, which reads `inputs` statistics, and a head for `unknowns` things."""

    inputs: int
    widths: tuple[int, ...]
    unknowns: int

    learning_rate: ClassVar[float] = 5e-3
    usual_epochs: ClassVar[int] = 25  # for 10,000 rows

    @abstractmethod
    def _head_shapes(self) -> Shapes:
        """The shapes of the head's weights, by name. Those of its last layers start with "to"."""

    @abstractmethod
    def _losses(self, layers: Layers, trunk: Array, truth: Array) -> Array:
        """Each row's loss."""

    @abstractmethod
    def _outputs(self, layers: Layers, trunk: Array, truth: Array) -> Array:
        """What `evaluate` gives for each row."""

    @functools.cached_property
    def _shapes(self) -> Shapes:
        shapes: Shapes = {}
        for number, pair in enumerate(itertools.pairwise([self.inputs, *self.widths])):
            shapes |= _layer_shapes(f"trunk {number}", *pair)
        return shapes | self._head_shapes()

    def untrained(self, random: np.random.Generator) -> State:
        """Random weights, with the optimiser's state. The last layers start small, and the biases at 0."""
        parts = []
        for name, shape in self._shapes.items():
            spread = 0 if name.endswith("bias") else shape[-2] ** -0.5 * (0.1 if name.startswith("to") else 1)
            parts.append(random.normal(0, spread, math.prod(shape)))
        weights = np.concatenate(parts, dtype=np.float32)
        moments = jax.eval_shape(_optimiser(0.0, 0.0).init, weights)  # AdamW starts from zeros, so compile nothing
        return weights, jax.tree.map(lambda own: np.zeros(own.shape, own.dtype), moments)

    @_compiled
    def train(self, state: State, inputs: Array, truth: Array, rates: Array, decay: Array) -> State:
        """Take a step on each of the (batches, rows, columns) arrays, up to the first whose learning rate is 0."""

        def step(batch: Array, state: State) -> State:
            weights, moments = state
            gradient = jax.grad(lambda own: self._losses(*self._read(own, inputs[batch]), truth[batch]).mean())(weights)
            changes, moments = _optimiser(rates[batch], decay).update(gradient, moments, weights)
            return optax.apply_updates(weights, changes), moments

        return jax.lax.fori_loop(0, jnp.count_nonzero(rates), step, state)

    @_compiled
    def evaluate(self, weights: Singles, inputs: Array, truth: Array) -> tuple[Array, Array]:
        """Each row's loss and outputs."""
        layers, trunk = self._read(weights, inputs)
        return self._losses(layers, trunk, truth), self._outputs(layers, trunk, truth)

    def _read(self, weights: ArrayLike, inputs: Array) -> tuple[Layers, Array]:
        """The weights by name, and what the head reads: the linear estimates of the unknowns, and the last layer."""
        parts = jnp.split(weights, np.cumsum(list(map(math.prod, self._shapes.values())))[:-1])
        layers = {name: part.reshape(shape) for part, (name, shape) in zip(parts, self._shapes.items(), strict=True)}
        trunk = inputs
        for number in range(len(self.widths)):
            trunk = jax.nn.relu(_apply(layers, f"trunk {number}", trunk))
        return layers, jnp.hstack([inputs[:, : self.unknowns], trunk])


class ClassNetwork(Network):
    """Scores the classes. A row's `truth` is 1 for its class and 0 for the others."""

    # A class tells less than parameters do, so it takes more steps; but each is far cheaper.
    learning_rate = 3e-3
    usual_epochs = 75

    def _head_shapes(self) -> Shapes:
        return _layer_shapes("to scores", self.unknowns + self.widths[-1], self.unknowns)

    def _losses(self, layers: Layers, trunk: Array, truth: Array) -> Array:
        return optax.softmax_cross_entropy(self._outputs(layers, trunk, truth), truth)

    def _outputs(self, layers: Layers, trunk: Array, truth: Array) -> Array:
        return _apply(layers, "to scores", trunk)


class _Context(NamedTuple):
    """What the statistics say, for each row.

    Attributes:
        means: Each parameter's posterior mean, standardised.
        centres, log_spreads: The rough place and width of its normal score.
        units: The input to the layers that shape the mixtures.
    """

    means: Array
    centres: Array
    log_spreads: Array
    units: Array


class DensityNetwork(Network):
    """An autoregressive mixture density network (Uria, Murray and Larochelle 2013).

    It takes the parameters in turn, and gives each a mixture of normal distributions that depends on the statistics and
    on the parameters before it. A row's `truth` has the parameters' normal scores, and then their standardised values.
    Its outputs are (1 + WIDENINGS, parameters): the means, and each score's log density under each widening.
    """

    def _head_shapes(self) -> Shapes:
        count, width = self.unknowns, self.unknowns + self.widths[-1]
        shapes = _layer_shapes("context", width, _UNITS) | _layer_shapes("to summaries", width, 3 * count)
        shapes |= {"earlier": (3 * count, _UNITS), "turn bias": (count, _UNITS), "slopes bias": (count, count)}
        shapes |= {"to mixture": (count, _UNITS, 3 * COMPONENTS), "mixture bias": (count, 3 * COMPONENTS)}
        return shapes | _layer_shapes("hidden", _UNITS, _UNITS)

    def _context(self, layers: Layers, trunk: Array) -> _Context:
        means, centres, log_spreads = jnp.split(_apply(layers, "to summaries", trunk), 3, axis=1)
        linear = trunk[:, : self.unknowns]
        return _Context(linear + means, linear + centres, log_spreads.clip(-6, 2), _apply(layers, "context", trunk))

    def _mixtures(self, layers: Layers, context: _Context, scores: Array, turns: Any) -> tuple[Array, Array, Array]:
        """The (turns, COMPONENTS, rows) log weights, centres and log spreads of the parameters that `turns` picks."""
        is_earlier = jnp.tri(self.unknowns, k=-1, dtype=np.float32)[turns]
        deviations = ((scores - context.centres) * jnp.exp(-context.log_spreads)).clip(-5, 5)
        seen = jnp.hstack([scores, jnp.tanh(scores), deviations])
        masked = jnp.tile(is_earlier, 3).T[:, :, None] * layers["earlier"][:, None]
        units = jax.nn.silu(jnp.tensordot(seen, masked, 1) + context.units[:, None] + layers["turn bias"][turns])
        units += jax.nn.relu(_apply(layers, "hidden", units))
        found = jnp.einsum("rtu,tuo->tor", units, layers["to mixture"][turns]) + layers["mixture bias"][turns, :, None]
        logits, offsets, log_factors = jnp.split(found, 3, axis=1)
        offsets += (layers["slopes bias"][turns] * is_earlier @ deviations.T)[:, None]
        offsets += np.linspace(-1, 1, COMPONENTS, dtype=np.float32)[:, None]  # so that the components start apart
        centres, log_spreads = context.centres.T[turns, None], context.log_spreads.T[turns, None]
        return (
            jax.nn.log_softmax(logits, axis=1),
            centres + jnp.exp(log_spreads) * offsets,
            (log_spreads + log_factors - 0.3).clip(-7, 2),
        )

    def _log_densities(self, layers: Layers, context: _Context, scores: Array, widenings: Singles) -> Array:
        """(widenings, parameters, rows)."""
        logs, centres, log_spreads = self._mixtures(layers, context, scores, slice(None))
        log_spreads += widenings[:, None, None, None]
        deviations = (scores.T[:, None] - centres) * jnp.exp(-log_spreads)
        return jax.nn.logsumexp(logs - log_spreads - deviations**2 / 2, axis=2) - math.log(2 * math.pi) / 2

    def _losses(self, layers: Layers, trunk: Array, truth: Array) -> Array:
        context, (scores, standardised) = self._context(layers, trunk), jnp.split(truth, 2, axis=1)
        rough = context.log_spreads + jnp.abs(scores - context.centres) * jnp.exp(-context.log_spreads)
        densities = self._log_densities(layers, context, scores, np.zeros(1, np.float32))[0].T
        return ((context.means - standardised) ** 2 + _ROUGH_WEIGHT * rough - densities).sum(axis=1)

    def _outputs(self, layers: Layers, trunk: Array, truth: Array) -> Array:
        context = self._context(layers, trunk)
        densities = self._log_densities(layers, context, truth[:, : self.unknowns], WIDENINGS)
        return jnp.concatenate([context.means[:, None], jnp.moveaxis(densities, 2, 0)], axis=1)

    @_compiled
    def draw(self, weights: Singles, inputs: Array, uniform: Array, normal: Array) -> Array:
        """Turn (parameters, targets, draws) random numbers into (targets, draws, parameters) normal scores."""
        layers, trunk = self._read(weights, inputs)
        count, targets, draws = normal.shape
        context = _Context(*(jnp.repeat(own, draws, axis=0) for own in self._context(layers, trunk)))

        def turn(number: Array, scores: Array) -> Array:
            logs, centres, log_spreads = (own[0] for own in self._mixtures(layers, context, scores, number[None]))
            chosen = (jnp.exp(logs).cumsum(axis=0)[:-1] < uniform[number].ravel()).sum(axis=0, keepdims=True)
            values = centres + jnp.exp(log_spreads) * normal[number].ravel()
            return scores.at[:, number].set(jnp.take_along_axis(values, chosen, axis=0)[0].clip(-6, 6))

        scores = jax.lax.fori_loop(0, count, turn, jnp.zeros((targets * draws, count), np.float32))
        return scores.reshape(targets, draws, count)
