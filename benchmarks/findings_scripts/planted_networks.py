"""Twelve tiny networks, built from layers in which a fault can be planted. Each has a layer named "middle"."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

import nnabla as nn
import nnabla.functions as F
import nnabla.initializer as I
import nnabla.parametric_functions as PF
import numpy as np

CLASSES, TOKENS = 5, 40


class Layers:
    """NNabla's layers with its default initial weights, unless the variant says otherwise."""

    def __init__(self, variant: str, rng: np.random.RandomState) -> None:
        self.variant, self.rng = variant, rng
        self.gain = {"small weights": 0.1, "large weights": 5.0, "saturated tanh": 20.0}.get(variant, 1.0)

    def initial(self, inputs: int, outputs: int) -> I.BaseInitializer:
        limit = self.gain * np.sqrt(6 / (inputs + outputs))
        return I.UniformInitializer((-limit, limit), self.rng)

    def dense(self, x: nn.Variable, width: int, name: str, axis: int = 1) -> nn.Variable:
        initial = self.initial(int(np.prod(x.shape[axis:])), width)
        return PF.affine(x, width, base_axis=axis, w_init=initial, name=name)

    def conv(self, x: nn.Variable, maps: int, name: str, stride: int = 1, norm: bool = False) -> nn.Variable:
        initial = self.initial(9 * x.shape[1], maps)
        h = PF.convolution(x, maps, (3, 3), (1, 1), (stride, stride), w_init=initial, name=name)
        return PF.batch_normalization(h, name=name) if norm else h  # The bias before it gets no gradient.

    def activate(self, h: nn.Variable, usual: Callable = F.relu) -> nn.Variable:
        return {"sigmoids": F.sigmoid, "saturated tanh": F.tanh}.get(self.variant, usual)(h)

    def link(self, h: nn.Variable) -> nn.Variable:
        """Where the body joins the head."""
        if self.variant == "cut off":
            h.need_grad = False
        return h


def mlp(x: nn.Variable, layers: Layers) -> nn.Variable:
    h = layers.activate(layers.dense(x, 48, "first"))
    return layers.activate(layers.dense(h, 32, "middle"))


def deep_mlp(x: nn.Variable, layers: Layers) -> nn.Variable:
    for name in ("first", "fc2", "fc3", "middle", "fc5", "fc6", "fc7", "fc8"):
        x = layers.activate(layers.dense(x, 32, name))
    return x


def dropout_mlp(x: nn.Variable, layers: Layers) -> nn.Variable:
    for name, width in (("first", 96), ("middle", 64), ("fc3", 24)):
        x = F.dropout(layers.activate(layers.dense(x, width, name)), 0.1, seed=width)
    return x


def convnet_bn(x: nn.Variable, layers: Layers) -> nn.Variable:
    h = layers.activate(layers.conv(x, 8, "first", stride=2, norm=True))
    return F.max_pooling(layers.activate(layers.conv(h, 12, "middle", norm=True)), (2, 2))


def plain_convnet(x: nn.Variable, layers: Layers) -> nn.Variable:
    h = F.max_pooling(layers.activate(layers.conv(x, 8, "first", stride=2)), (2, 2))
    for name in ("conv2", "middle", "conv4", "conv5"):
        h = layers.activate(layers.conv(h, 10, name))
    return layers.activate(layers.dense(layers.activate(layers.dense(h, 40, "fc6")), 24, "fc7"))


def resnet_bn(x: nn.Variable, layers: Layers) -> nn.Variable:
    h = F.max_pooling(layers.activate(layers.conv(x, 10, "first", stride=2, norm=True)), (2, 2))
    for inner, outer in (("middle", "conv3"), ("conv4", "conv5")):
        h = layers.activate(
            h + layers.conv(layers.activate(layers.conv(h, 10, inner, norm=True)), 10, outer, norm=True)
        )
    return F.global_average_pooling(h)


def unrolled_rnn(x: nn.Variable, layers: Layers) -> nn.Variable:
    h = F.constant(0, (x.shape[0], 24))
    for row in F.split(x, axis=1):
        h = F.tanh(layers.dense(row, 24, "first") + layers.dense(h, 24, "state"))
    return layers.activate(layers.dense(h, 24, "middle"))


def lstm(x: nn.Variable, layers: Layers) -> nn.Variable:
    h, c = (F.constant(0, (1, 1, x.shape[0], 12)) for _ in range(2))
    outputs, _, _ = PF.lstm(F.transpose(x, (1, 0, 2)), h, c, rng=layers.rng, name="first")
    return layers.activate(layers.dense(F.mean(outputs, axis=0), 24, "middle"))


def attention(x: nn.Variable, layers: Layers) -> nn.Variable:
    h = PF.embed(x, TOKENS, 16, name="first")
    query, key, value = (layers.dense(h, 16, name, 2) for name in ("query", "key", "value"))
    mask = nn.Variable.from_numpy_array(np.triu(np.full((1, x.shape[1], x.shape[1]), -1e9, np.float32), 1))
    h = h + F.batch_matmul(F.softmax(F.batch_matmul(query, key, transpose_b=True) / 4 + mask, axis=2), value)
    return F.mean(layers.activate(layers.dense(h, 24, "middle", 2)), axis=1)


def transformer(x: nn.Variable, layers: Layers) -> nn.Variable:
    h = PF.embed(x, TOKENS, 12, initializer=I.NormalInitializer(0.02, layers.rng), name="first")
    h = F.transpose(h, (1, 0, 2))
    mask = nn.Variable.from_numpy_array(np.triu(np.full((x.shape[1],) * 2, -np.inf, np.float32), 1))
    for name in ("middle", "second"):
        normal = PF.layer_normalization(h, batch_axis=(0, 1), name=f"{name}_norm")
        h = h + PF.multi_head_attention(normal, normal, normal, 2, additive_mask=mask, name=f"{name}_heads")[0]
        h = h + layers.dense(layers.activate(layers.dense(h, 24, name, 2)), 12, f"{name}_out", 2)
    return F.mean(h, axis=0)


def mlp_generator(z: nn.Variable, layers: Layers) -> nn.Variable:
    return layers.dense(F.relu(layers.dense(z, 32, "hidden")), 64, "out")


def conv_generator(z: nn.Variable, layers: Layers) -> nn.Variable:
    h = F.reshape(layers.dense(z, 32, "hidden"), (z.shape[0], 8, 2, 2))
    h = F.relu(PF.batch_normalization(h, name="hidden"))
    return 3 * F.tanh(PF.deconvolution(h, 1, (4, 4), stride=(4, 4), rng=layers.rng, name="out"))


def conv_discriminator(x: nn.Variable, layers: Layers) -> nn.Variable:
    h = F.leaky_relu(layers.conv(x, 4, "first", stride=2), 0.2)
    return layers.activate(layers.conv(h, 10, "middle", stride=2, norm=True))


class Network(NamedTuple):
    body: Callable[[nn.Variable, Layers], nn.Variable]
    shape: tuple[int, ...]  # Of one sample.
    task: str = "classes"  # Or "tokens", "regression" or "gan".
    generator: Any = None


NETWORKS = {
    "mlp": Network(mlp, (64,)),
    "deep_mlp": Network(deep_mlp, (64,)),
    "dropout_mlp": Network(dropout_mlp, (64,), "regression"),
    "convnet_bn": Network(convnet_bn, (1, 8, 8)),
    "plain_convnet": Network(plain_convnet, (1, 8, 8)),
    "resnet_bn": Network(resnet_bn, (1, 8, 8)),
    "unrolled_rnn": Network(unrolled_rnn, (8, 8)),
    "lstm": Network(lstm, (4, 16)),
    "attention": Network(attention, (6,), "tokens"),
    "transformer": Network(transformer, (4,), "tokens"),
    "mlp_gan": Network(mlp, (64,), "gan", mlp_generator),
    "conv_gan": Network(conv_discriminator, (1, 8, 8), "gan", conv_generator),
}
