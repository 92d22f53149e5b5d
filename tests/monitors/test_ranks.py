import os
import subprocess
import sys
from pathlib import Path

import pytest
from server import LOADERS, tensorboard
from support import event_files, scalars, script

from nnabla_tensorboard import Monitor

ON_EVERY_RANK = """
import nnabla.monitor
rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
monitor = Monitor("log")
report = SlackReport(monitor)
series, timer = MonitorSeries("loss", monitor, verbose=False), MonitorTimeElapsed("time", monitor, verbose=False)
image = MonitorImage("image", monitor, interval=100, verbose=False)
if rank != 3:
    stock = nnabla.monitor.MonitorSeries("stock", monitor, verbose=False)
    report.post(f"from rank {rank}")
    for index in range(300):
        series.add(index, rank)
        stock.add(index, rank)
        timer.add(index)
        image.add(index, np.zeros((1, 1, 2, 2)))
"""


def test_four_real_ranks(mpirun, slack):
    command = [mpirun, "--allow-run-as-root", "--oversubscribe", "-n", "4", sys.executable, script(ON_EVERY_RANK)]
    subprocess.run(command, check=True, timeout=180, env={**os.environ, "SLACK_WEBHOOK_URL": slack.url})
    runs = [".", "rank1", "rank2"]
    for loader in LOADERS:
        with tensorboard("log", loader) as board:
            assert sorted(board.get("runs")) == runs and not Path("log/rank3").exists()
            for rank, run in enumerate(runs):
                assert board.scalars("loss", run) == scalars(f"log/{run}", "loss") == [(i, rank) for i in range(300)]
                for name in ("loss", "stock"):
                    assert Path("log", run, f"{name}.series.txt").read_text() == "".join(
                        f"{i} {rank}\n" for i in range(300)
                    )
                assert len(event_files(f"log/{run}")) == 1 and len(os.listdir(f"log/{run}/image")) == 4
    assert [text for text in slack.texts if "rank" in text] == ["from rank 0"]


@pytest.mark.parametrize(("given", "directory"), [(None, "log/rank2"), (0, "log"), (5, "log/rank5")])
def test_the_argument_beats_the_environment(given, directory, monkeypatch):
    monkeypatch.setenv("PMI_RANK", "2")
    Monitor("log", rank=given).report(0, {"a": 1})
    assert scalars(directory, "a") == [(0, 1)]


@pytest.mark.parametrize("rank", [-1, "../x", 0.5])
def test_a_bad_rank(rank):
    with pytest.raises(ValueError, match="expected an integer, 0 or more"):
        Monitor("log", rank=rank)
