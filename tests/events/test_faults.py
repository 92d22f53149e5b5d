"""Each fault happens in a real process, and the files are read back strictly."""

import random
import signal
import time
from pathlib import Path

import pytest
from server import LOADERS, tensorboard
from support import event_files, logged, python, scalars, script, start, steps

from nnabla_tensorboard import read_run

LOGGING = """
monitor = Monitor("log")
writer, series = monitor.writer, MonitorSeries("series", monitor, interval=10, verbose=False)
for step in range(25):
    writer.add_scalar("a", step, step)
    series.add(step, step)
"""


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("sys.exit(3)", 3), ("1 / 0", 1), ("del series, monitor", 0)])
def test_exit_without_close(ending, status):
    python(script(LOGGING + ending), status=status)
    assert steps("log", "a") == list(range(25))
    assert scalars("log", "series") == [(9, 4.5), (19, 14.5), (24, 22)]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("seed", range(3))
def test_a_kill_at_a_random_moment_loses_no_returned_event(number, seed):
    code = """
    writer, returned = SummaryWriter("log"), np.memmap("returned", np.int64, "w+", shape=1)
    for step in range(10**9):
        writer.add_scalar("a", 1.0, step)
        writer.add_text("b", "x" * 5000, step)
        returned[0] = step + 1
        if not step:
            print("ready", flush=True)
    """
    process = start(script(code))
    time.sleep(random.Random(seed).uniform(0, 0.1))
    process.send_signal(number)
    process.communicate(timeout=60)
    returned = int.from_bytes(Path("returned").read_bytes(), "little")
    for tag in "ab":
        assert steps("log", tag, torn_tail=True) in (list(range(returned)), list(range(returned + 1)))


def test_ctrl_c_inside_calls():
    code = """
    import threading
    monitor, returned, interrupted, armed = Monitor("log"), [], 0, False
    delays = np.random.default_rng(0).uniform(1e-6, 2e-4, 10_000)
    series = MonitorSeries("series", monitor, verbose=False)

    def interrupt(*_):
        global armed
        if armed:
            armed = False
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, interrupt)
    for step, delay in enumerate(delays):
        try:
            armed = step % 10
            signal.setitimer(signal.ITIMER_REAL, delay)
            monitor.writer.add_scalar("a", 1.0, step)
            series.add(step, 1.0)
            monitor.writer.add_text("b", "text", step)
            armed = False
            returned.append(step)
        except KeyboardInterrupt:
            interrupted += 1
    signal.setitimer(signal.ITIMER_REAL, 0)
    assert interrupted > 100
    thread = threading.Thread(target=series.add, args=(step + 1, 1.0))  # It would hang on a lock left taken.
    thread.start()
    thread.join()
    print("returned", *returned)
    """
    returned = set(map(int, python(script(code), timeout=120).stdout.split("returned")[1].split()))
    for tag in ("a", "series", "b"):
        found = steps("log", tag)
        assert found == sorted(set(found)) and returned <= set(found)


def test_a_signal_handler_may_log():
    code = """
    writer, ticks = SummaryWriter("log"), []
    signal.signal(signal.SIGALRM, lambda *_: (ticks.append(1), writer.add_scalar("tick", -1.0, 0)))
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    for step in range(20_000):
        writer.add_scalar("a", float(step), step)
    signal.setitimer(signal.ITIMER_REAL, 0)
    print(len(ticks))
    """
    ticks = int(python(script(code)).stdout.split()[-1])
    assert scalars("log", "a") == [(step, step) for step in range(20_000)]
    assert scalars("log", "tick") == [(0, -1)] * ticks


def test_fork():
    code = """
for logs in (True, False):
    if not os.fork():
        for step in range(100 * logs):
            writer.add_scalar("child", 1.0, step)
        sys.exit()
for step in range(25, 100):
    writer.add_scalar("a", 1.0, step)
assert os.wait()[1] == os.wait()[1] == 0
"""
    python(script(LOGGING + code))
    assert steps("log", "a") == steps("log", "child") == list(range(100))
    assert steps("log", "series") == [9, 19, 24] and len(event_files("log")) == 2


def test_fork_while_threads_log():
    code = """
    import threading
    monitor = Monitor("log")
    series, stop = MonitorSeries("busy", monitor, verbose=False), threading.Event()

    def busy():
        for step in range(10**9):
            series.add(step, 1.0)
            if stop.is_set():
                return

    threading.Thread(target=busy).start()
    for step in range(20):
        if not os.fork():
            MonitorSeries(f"child{step}", monitor, verbose=False).add(0, 1.0)
            os._exit(0)
        os.wait()
    stop.set()
    """
    python(script(code), timeout=120)
    run = read_run("log")
    assert all(run.scalars(f"child{step}").steps.tolist() == [0] for step in range(20))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing_with_pickled_and_copied_monitors(method):
    code = f"""
    import copy, multiprocessing
    import nnabla as nn, nnabla.functions as F, nnabla.parametric_functions as PF

    def network():
        return F.relu(PF.affine(nn.Variable.from_numpy_array(np.ones((2, 3))), 4, name="fc"))

    def work(k, writer, series, timer, image, histogram, parameters, activations, profile):
        y = network()
        for step in range(25):
            writer.add_scalar(f"{{k}}/scalar", 1.0, step)
            series.add(step, 1.0)
            timer.add(step)
            image.add(step, np.zeros((1, 1, 2, 2)))
            histogram.add(step, [1, 2])
            parameters.add(step)
            with activations.capture(step), profile.capture(step):
                y.forward()

    if __name__ == "__main__":
        monitor, y, workers = Monitor("log"), network(), []
        monitor.writer.add_scalar("parent", 1.0, 0)
        for k in range(3):
            family = [monitor.writer]
            for kind in (MonitorSeries, MonitorTimeElapsed, MonitorImageTile, MonitorHistogram, MonitorParameters):
                family.append(kind(f"{{k}}/{{kind.__name__}}", monitor, interval=10))
            family.append(MonitorActivations(f"{{k}}/activations", monitor, interval=10))
            family.append(MonitorProfile(f"{{k}}/profile", monitor, y, 10))
            context = multiprocessing.get_context("{method}")
            workers.append(context.Process(target=work, args=(k, *copy.deepcopy(family))))
            workers[-1].start()
        for worker in workers:
            worker.join()
            assert worker.exitcode == 0
        monitor.writer.add_scalar("parent", 1.0, 1)
    """
    python(script(code))
    assert steps("log", "parent") == [0, 1] and len(event_files("log")) == 4
    for k in range(3):
        assert steps("log", f"{k}/scalar") == list(range(25))
        assert steps("log", f"{k}/MonitorSeries") == [9, 19, 24]
        assert steps("log", f"{k}/MonitorTimeElapsed") == [9, 19]
        for tag in (
            "MonitorImageTile",
            "MonitorHistogram",
            "MonitorParameters/weights/fc/affine/W",
            "activations/dead/fc/ReLU",
        ):
            assert steps("log", f"{k}/{tag}") == [0, 9, 19]


def test_eight_threads():
    code = """
    import threading
    sys.setswitchinterval(1e-5)
    monitor = Monitor("log")

    def work(k):
        series = MonitorSeries(f"series{k}", monitor, verbose=False)
        for step in range(500):
            monitor.writer.add_scalar("shared", float(k))
            monitor.writer.add_histogram(f"histogram{k}", [k, step], step)
            series.add(step, k)

    for k in range(8):
        threading.Thread(target=work, args=(k,)).start()
    """
    python(script(code))
    found = logged("log")
    assert [step for step, _ in found["shared"]] == list(range(4000))
    for k in range(8):
        assert [(step, value.simple_value) for step, value in found[f"series{k}"]] == [(step, k) for step in range(500)]
        assert [value.histo.sum for _, value in found[f"histogram{k}"]] == [k + step for step in range(500)]


def test_two_writers_in_one_directory_and_a_write_after_close():
    code = """
    first, second = SummaryWriter("log"), SummaryWriter("log")
    for step in range(100):
        first.add_scalar("first", 1.0, step)
        second.add_scalar("second", 2.0, step)
        if step == 50:
            first.close()
    """
    python(script(code))
    for loader in LOADERS:
        with tensorboard("log", loader) as board:
            assert board.scalars("first") == [(step, 1) for step in range(100)]
            assert board.scalars("second") == [(step, 2) for step in range(100)]


def test_2000_monitors_and_keys_with_256_descriptors():
    code = """
    import resource
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    series = [MonitorSeries(f"s{k}", Monitor(f"log/m{k}" if k % 2 else "log"), verbose=False) for k in range(2000)]
    writer = SummaryWriter("log")
    for step in range(2):
        writer.add_scalars("keys", {f"k{k}": k for k in range(2000)}, step)
        for each in series:
            each.add(step, 1.0)
    """
    python(script(code))
    shared = logged("log")
    for k in range(2000):
        assert scalars(f"log/keys/k{k}", "keys") == [(0, k), (1, k)]
        assert len((logged(f"log/m{k}") if k % 2 else shared)[f"s{k}"]) == 2


def test_a_deleted_directory_is_made_again():
    code = """
import shutil
image = MonitorImage("image", monitor, interval=1)
shutil.rmtree("log")
writer.add_scalar("a", 1.0, 25)
series.add(29, 20.0)
image.add(29, np.zeros((1, 1, 2, 2)))
"""
    python(script(LOGGING + code))
    assert (steps("log", "a"), steps("log", "series"), steps("log", "image/0")) == ([25], [29], [29])
    assert Path("log/series.series.txt").read_text().startswith("29 ") and Path("log/image/000029-000.png").exists()
