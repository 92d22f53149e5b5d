"""The one reader."""

from fractions import Fraction

import nnabla as nn
import nnabla.functions as F
import numpy as np
import pytest
from contexts import CONTEXTS, context
from support import last, scalars

from nnabla_tensorboard import Monitor, MonitorHistogram, MonitorImage, SummaryWriter
from nnabla_tensorboard._nnabla.arrays import read


def variable(values):
    return nn.Variable.from_numpy_array(np.array(values, np.float32))


@pytest.mark.parametrize(
    "value",
    [3, 3.0, Fraction(3), np.float16(3), np.uint8(3), np.array([[3.0]]), [3], variable(3), variable([3]).data],
    ids=lambda value: type(value).__name__,
)
def test_any_single_number_is_a_scalar(value):
    SummaryWriter("log").add_scalar("x", value, variable(7))
    assert scalars("log", "x") == [(7, 3.0)]


@pytest.mark.parametrize("value", ["3", None, 1j, {}, np.array(["a"]), [1, None]])
def test_what_is_no_number_names_the_tag(value):
    with pytest.raises(TypeError, match=r"'x'.*expected real numbers"):
        read("x", value)


def test_ragged_lists_and_vectors_are_refused():
    with pytest.raises(ValueError, match="differ in shape"):
        read("x", [[1], [1, 2]])
    with pytest.raises(ValueError, match=r"'x'.*\(2,\).*single number"):
        SummaryWriter("log").add_scalar("x", [1, 2])


@pytest.mark.parametrize("precision", ["float", "half"])
@pytest.mark.parametrize("device", CONTEXTS)
def test_floats_arrive_as_float32_and_the_array_stays_as_it_was(device, precision):
    with nn.context_scope(context(device, precision)):
        y = F.relu(variable([-1, 0.5, 2])) * 3
    y.forward()
    before = y.data.dtype, y.data.modification_count
    assert before[0] == (np.float16 if precision == "half" else np.float32)
    values = read("y", y)
    assert values.dtype == np.float32 and values.tolist() == [0, 1.5, 6]
    assert (y.data.dtype, y.data.modification_count) == before


def test_integers_stay_exact():
    big = nn.NdArray.from_numpy_array(np.array([2**24 + 1, 2**31 - 1], np.int32))
    SummaryWriter("log").add_histogram("h", big)
    assert (last("log", "h").histo.min, last("log", "h").histo.max) == (2**24 + 1, 2**31 - 1)
    assert big.dtype == np.int32


def test_narrowed_arrays_and_lists_of_variables():
    assert read("x", variable([1, 2, 3, 4]).data.narrow(0, 1, 2)).tolist() == [2, 3]
    assert read("x", [variable(1), variable(2)]).tolist() == [1, 2]


def test_reading_a_zeroed_gradient_keeps_its_lazy_flag():
    weight = nn.Variable((2,), need_grad=True)
    weight.grad.zero()
    assert read("g", weight.grad).tolist() == [0, 0]
    assert weight.grad.zeroing


@pytest.mark.parametrize("option", ["clear_buffer", "clear_no_need_grad"])
@pytest.mark.parametrize("device", CONTEXTS)
def test_a_cleared_buffer_is_an_error_each_time(device, option):
    with nn.context_scope(context(device, "float")):
        hidden = F.tanh(variable([1, 2]))
        F.sum(hidden * 2).forward(**{option: True})
    for _ in range(2):
        with pytest.raises(ValueError, match=r"'hidden'.*persistent = True"):
            SummaryWriter("log").add_histogram("hidden", hidden)


def test_a_buffer_that_backward_has_filled_with_garbage_is_an_error():
    hidden = variable([1, 2]).apply(need_grad=True) * 2
    loss = F.sum(F.tanh(hidden + 1))
    loss.forward(clear_no_need_grad=True)
    loss.backward()
    assert not hidden.data.clear_called  # NNabla's own flag no longer tells.
    with pytest.raises(ValueError, match=r"'hidden'.*persistent = True"):
        read("hidden", hidden)


def test_a_reshaped_narrowed_array_has_a_value():
    part = nn.Variable((2,))
    part.data = variable([1, 2, 3, 4]).data.narrow(0, 1, 2)
    column = F.reshape(part, (2, 1))
    column.forward()
    assert read("x", column).tolist() == [[2], [3]]


def test_a_variable_that_never_ran_is_an_error():
    with pytest.raises(ValueError, match="no value yet"):
        read("y", F.relu(variable([1])))


@pytest.mark.parametrize("kind", [MonitorImage, MonitorHistogram])
def test_a_monitor_that_is_not_due_does_not_touch_its_array(kind):
    class Untouchable:
        def __array__(self, *_):
            raise LookupError

    monitor = kind("x", Monitor("log"), interval=10)
    for index in range(1, 9):
        monitor.add(index, Untouchable())
    with pytest.raises(LookupError):
        monitor.add(9, Untouchable())
