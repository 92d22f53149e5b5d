"""The Projector's index, which several processes and runs share."""

import multiprocessing
from pathlib import Path

import numpy as np
import pytest
from attempts import attempt
from google.protobuf import text_format
from tensorboard.plugins.projector.projector_config_pb2 import ProjectorConfig

from nnabla_tensorboard import SummaryWriter

CONFIG = Path("log/projector_config.pbtxt")


def entries():
    config = text_format.Parse(CONFIG.read_text(), ProjectorConfig())
    return [(each.tensor_name, np.loadtxt(Path("log", each.tensor_path))[0, 0]) for each in config.embeddings]


def add(value, steps, tag="e"):
    writer = SummaryWriter("log")
    for step in steps:
        writer.add_embedding(np.eye(2) * value, global_step=step, tag=tag)


@pytest.mark.parametrize("tags", ["ab", "aa"])
def test_two_processes_add_embeddings(tags):
    context = multiprocessing.get_context("fork")
    workers = [context.Process(target=add, args=(k, [None] * 40, tag)) for k, tag in enumerate(tags)]
    for method in ("start", "join"):
        for worker in workers:
            getattr(worker, method)()
    assert len(dict(entries())) == 80 and sorted(value for _, value in entries()) == [0] * 40 + [1] * 40


def test_a_step_that_is_logged_again_replaces_the_old_one_and_keeps_it():
    attempt(add, 1, [0, 5])
    attempt(add, 2, [0, None])
    assert sorted(entries()) == [("e:00000", 2), ("e:00005", 1), ("e:00006", 2)]
    assert [np.loadtxt(path)[0, 0] for path in Path("log/replaced").rglob("tensors.tsv")] == [1]


def test_a_torn_index_keeps_its_whole_entries(warned):
    attempt(add, 1, range(3))
    torn = CONFIG.read_bytes()[:-20]
    CONFIG.write_bytes(torn)
    add(2, [7, 8])
    assert [name for name, _ in entries()] == ["e:00000", "e:00001", "e:00007", "e:00008"]
    (said,) = warned()
    assert "torn" in said and next(Path("log/replaced").rglob(CONFIG.name)).read_bytes() == torn
