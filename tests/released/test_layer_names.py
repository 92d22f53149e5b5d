"""Layer names are users' tags and selectors. Each file of `layer_names/` has those that commit f920629 gave."""

from pathlib import Path

import networks
import pytest

from nnabla_tensorboard import to_graph_def


@pytest.mark.parametrize("network", networks.NAMED)
def test_layer_names(network):
    expected = (Path(__file__).parent / "layer_names" / f"{network.__name__}.txt").read_text().splitlines()
    assert [node.name for node in to_graph_def(network()).node] == expected
