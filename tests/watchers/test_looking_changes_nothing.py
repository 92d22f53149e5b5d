import random

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import nnabla.solvers as S
import numpy as np
import pytest
from contexts import CONTEXTS, context
from support import steps

import nnabla_tensorboard as tb


def train(watched):
    nn.clear_parameters()
    nn.seed(1)
    np.random.seed(1)
    random.seed(1)
    x, label = nn.Variable((8, 1, 8, 8)).apply(persistent=True), nn.Variable((8, 1))
    h = F.dropout(F.relu(PF.batch_normalization(PF.convolution(x, 4, (3, 3), name="conv"), name="bn")), 0.3)
    main = F.mean(F.softmax_cross_entropy(PF.affine(h, 3, name="head"), label))
    both = main + F.mean(F.tanh(PF.affine(h, 2, name="branch")) ** 2)
    solver = S.Momentum(0.05)
    solver.set_parameters(nn.get_parameters())

    def step(loss):
        loss.forward(clear_no_need_grad=True)
        loss.backward(clear_buffer=True)

    if watched:
        monitor = tb.Monitor("log")
        monitor.writer.add_graph(both)
        series, images = tb.MonitorSeries("loss", monitor), tb.MonitorImage("x", monitor, 1)
        histogram, parameters = tb.MonitorHistogram("g", monitor, 1), tb.MonitorParameters("p", monitor, 1)
        activations = tb.MonitorActivations("a", monitor, both, 1, include="*", check_finite=True)
        profile = tb.MonitorProfile("t", monitor, both, 1)
    for index in range(8):
        x.d, label.d = np.random.normal(size=x.shape), np.random.randint(3, size=label.shape)
        loss = (main if index % 2 else both).apply(persistent=True)
        solver.zero_grad()
        if watched:
            with activations.capture(index), profile.capture(index):
                step(loss)
            series.add(index, loss)
            images.add(index, x)
            histogram.add(index, nn.get_parameters()["branch/affine/W"].grad)
            parameters.add(index)
        else:
            step(loss)
        solver.update()
    weights = {name: v.d.copy() for name, v in nn.get_parameters(grad_only=False).items()}
    assert all(np.isfinite(array).all() for array in weights.values())
    return {name: array.tobytes() for name, array in weights.items()}, np.random.random(), random.random()


@pytest.mark.parametrize("precision", ["float", "half"])
@pytest.mark.parametrize("device", CONTEXTS)
def test_trained_weights_are_bit_identical(device, precision, warned):
    with nn.context_scope(context(device, precision)):
        assert train(watched=True) == train(watched=False)
    assert steps("log", "p/grad/branch/affine/W") == steps("log", "a/values/branch/Tanh") == [0, 2, 4, 6]
    assert not warned()
