"""The statistics that a GPU would compute, against NumPy's. Without a GPU, the CPU's contexts stand in for it."""

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import numpy as np
import pytest
from contexts import CONTEXTS, context
from support import last, picture
from trainings import batch, records, solver_for, step

import nnabla_tensorboard as tb
from nnabla_tensorboard._nnabla import devices, reductions
from nnabla_tensorboard._summaries.layer_records import Measures
from nnabla_tensorboard._watchers import meter
from nnabla_tensorboard._watchers.maps import activation_crop
from nnabla_tensorboard._watchers.meter import Meter, Request, Saturation

RNG = np.random.default_rng(0)
ARRAYS = {
    "maps": RNG.normal(size=(2, 5, 6, 7)) * np.reshape([1, 0, 1, 1, 0], (5, 1, 1)),
    "saturated": np.tanh(RNG.normal(size=(6, 3)) + np.array([0, 30, -30])),
    "many ones": np.ones(100_000),
    "one number": np.float32(3),
    "with NaN": np.array([[1, np.nan, 0], [np.inf, 2, 0], [-np.inf, 5, 0]]),
    "all NaN": np.full((2, 2), np.nan),
    "offset": 1000 + RNG.normal(size=(50, 4)),
    "huge": 1e30 * (1 + RNG.random((3, 3))),
    "tiny": 1e-30 * RNG.normal(size=(3, 3)),
}


@pytest.fixture
def on_device(monkeypatch):
    """Switches the path, and returns the sizes of the reads from the device."""
    reads = []

    def switch(on):
        monkeypatch.setattr(devices, "reduces_on_device", lambda context: on)
        reads.clear()
        return reads

    for module in (reductions, meter):
        monkeypatch.setattr(module, "view", lambda array, view=module.view: reads.append(array.size) or view(array))
    monkeypatch.setattr(Meter, "failed_on_device", False)
    return switch


@pytest.mark.parametrize("name", ARRAYS)
@pytest.mark.parametrize("precision", ["float", "half", "float weights under half"])
@pytest.mark.parametrize("device", CONTEXTS)
def test_readings_are_numpys(device, precision, name, on_device, warned):
    where = context(device, precision.split()[-1])
    with np.errstate(over="ignore"):
        array = nn.NdArray.from_numpy_array(np.asarray(ARRAYS[name], "f2" if precision == "half" else "f4"))
    axis = 1 if array.ndim > 3 else -1
    request = Request(True, axis, Saturation(0, 0.98), activation_crop(array.shape, axis))
    readings, alarms = [], []
    for on in (False, True):
        reads, measuring = on_device(on), Meter()
        readings.append(measuring.measure(array, where, request))
        measuring.check(array, where, lambda on=on: alarms.append(on))
        measuring.finish()
    host, device = readings
    assert len(reads) == 1 and not warned()
    assert alarms == ([False, True] if host.statistics.non_finite else [])
    assert device.statistics == pytest.approx(host.statistics, rel=1e-4, abs=0, nan_ok=True)
    for part in ("dead", "saturated", "crop"):
        np.testing.assert_array_equal(getattr(device, part), getattr(host, part))
    if host.histogram:
        ours, theirs = (each.histogram.value[0].histo for each in readings)
        assert (ours.num, sum(ours.bucket), ours.max) == pytest.approx((theirs.num, sum(theirs.bucket), theirs.max))


def test_parameters_are_measured_on_the_context_that_the_training_has_moved_to(monkeypatch):
    asked = []
    monkeypatch.setattr(devices, "reduces_on_device", lambda where: asked.append(where.backend[0]))
    parameters = tb.MonitorParameters("parameters", tb.Monitor("log"), interval=5)
    for start, precision in ((0, "half"), (10, "float"), (20, "half")):
        with nn.context_scope(context("cpu", precision)):
            loss = F.mean(PF.affine(nn.Variable.from_numpy_array(np.ones((2, 3))), 2))
        for index in range(start, start + 10):
            loss.forward()
            loss.backward()
            asked.clear()
            parameters.add(index)
        assert set(asked) == {f"cpu:{precision}"}


def measures(kind, directory):
    rows = records(kind, directory)[1].values()
    return [-1 if row[measure] is None else row[measure] for row in rows for measure in Measures._fields]


def train(directory, where, **options):
    nn.clear_parameters()
    nn.seed(0)
    with nn.context_scope(where):
        x = batch(shape=(4, 3, 6, 6))
        loss = F.mean(F.tanh(PF.affine(F.relu(PF.convolution(x, 4, (3, 3), name="conv")), 2, name="fc")) ** 2)
        solver = solver_for(rate=0.1)
        with tb.watch(directory, 2, findings=False, system=False, **options):
            for _ in range(2):
                step(loss, solver)
    return [variable.d.tobytes() for variable in nn.get_parameters().values()]


@pytest.mark.parametrize("precision", ["float", "half"])
@pytest.mark.parametrize("device", CONTEXTS)
def test_watch_logs_the_same_and_trains_the_same_on_either_path(device, precision, on_device, warned):
    weights = [(on_device(on), train(name, context(device, precision)))[1] for on, name in enumerate(("host", "gpu"))]
    assert weights[0] == weights[1] and not warned()
    for kind in ("parameters", "activations"):
        assert measures(kind, "gpu") == pytest.approx(measures(kind, "host"), rel=1e-4, abs=1e-7)
    for tag in ("activations/maps/conv/ReLU", "parameters/filters/conv/conv/W"):
        assert picture("gpu", tag).tolist() == picture("host", tag).tolist()
    assert last("gpu", "activations/values/conv/ReLU").histo == last("host", "activations/values/conv/ReLU").histo


@pytest.mark.parametrize("device", CONTEXTS)
def test_check_finite_reads_once_per_pass_and_names_the_same_function(device, on_device, warned):
    with nn.context_scope(context(device, "float")):
        x = batch().apply(need_grad=True)
        loss = F.sum(F.tanh(F.log(x**2 + 1) ** 0.5))
    monitor, reads = tb.MonitorActivations("a", tb.Monitor("log"), loss, check_finite=True), on_device(True)
    for index in (1, 2):
        x.grad.zero()
        with monitor.capture(index):
            loss.forward(clear_no_need_grad=True)
            loss.backward(clear_buffer=True)
        assert len(reads) == 2 * index
        x.d = 0
    assert "Step 2: the first NaN or infinity is made by PowScalar-2 (PowScalar), in the backward" in warned()[0]


@pytest.mark.parametrize("broken", ["totals", "fetch"])
def test_a_failure_on_the_device_warns_once_and_the_host_takes_over(broken, on_device, monkeypatch, warned):
    train("host", context("cpu", "float"))
    on_device(True)
    monkeypatch.setattr(reductions, broken, lambda *_: 1 / 0)
    train("gpu", context("cpu", "float"))
    (warning,) = warned()
    assert "copied to the host" in warning
    assert measures("activations", "gpu") == pytest.approx(measures("activations", "host"), 1e-4)
