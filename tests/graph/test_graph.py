"""Live networks."""

import random
from collections import Counter

import networks
import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import pytest
from graphs import by_name, check_drawable, folded, inputs, shapes
from networks import named
from support import ROOT, python

from nnabla_tensorboard import name_scope, to_graph_def


def chain(*names):
    return set(zip(names, names[1:]))


@pytest.mark.parametrize("network", networks.ALL)
def test_drawable_and_nothing_runs_or_changes(network):
    source = network()
    before = {name: v.data.modification_count for name, v in nn.get_parameters(grad_only=False).items()}
    ran = []
    nn.set_function_pre_hook("test", ran.append)
    graph = to_graph_def(source)
    nn.unset_function_pre_hook("test")
    check_drawable(graph)
    assert not ran and "Callback" not in {node.op for node in graph.node}
    assert {name: v.data.modification_count for name, v in nn.get_parameters(grad_only=False).items()} == before


def test_names_are_the_same_from_run_to_run():
    code = """import networks, nnabla as nn, nnabla_tensorboard as tb
for network in networks.ALL:
    nn.clear_parameters()
    print("names", [node.name for node in tb.to_graph_def(network()).node])"""
    runs = [python("-c", code, env={"PYTHONHASHSEED": seed, "PYTHONPATH": str(ROOT / "tests")}) for seed in "12"]
    first, second = (run.stdout.split("names", 1)[1] for run in runs)
    assert first == second


def test_a_folded_resnet_is_one_chain_and_an_open_block_is_the_papers():
    graph = to_graph_def(networks.resnet50(width=4))
    blocks = [f"block{stage}{letter}" for stage, n in enumerate((3, 4, 6, 3), 1) for letter in "abcdef"[:n]]
    assert folded(graph) == chain("image", "stem", *blocks, "head", "loss", "output") | {("label", "loss")}
    branch = chain("conv1", "bn1", "ReLU", "conv2", "bn2", "ReLU-2", "conv3", "bn3", "Add2", "ReLU-3")
    assert folded(graph, "block2b") == branch
    assert folded(graph, "block2a") == branch | {("shortcut", "Add2")}


@pytest.mark.parametrize(
    ("network", "edges"),
    [
        (networks.lenet, chain("image", "conv1", "conv2", "fc3", "fc4", "loss", "output") | {("label", "loss")}),
        (networks.modules, chain("image", "stem", "unit1", "unit2", "head", "loss", "output") | {("label", "loss")}),
        (networks.lstm, chain("sequence", "lstm", "head", "loss", "output") | {("label", "loss")}),
        (
            networks.unet,
            chain("image", "down1", "down2", "bottom", "up2", "up1", "head", "loss", "output")
            | {("down1", "up1"), ("down2", "up2"), ("mask", "loss")},
        ),
        (networks.lone, {("input", "output")}),
    ],
)
def test_folded_networks(network, edges):
    assert folded(to_graph_def(network())) == edges


def test_the_info_card():
    nodes = by_name(to_graph_def(networks.lenet()))
    node = nodes["conv1/conv/Convolution"]
    assert list(node.input) == ["image", "conv1/conv/W", "conv1/conv/b"]
    assert (shapes(node), node.device) == ([(4, 16, 24, 24)], "/device:CPU:0")
    assert (node.attr["stride"].s, node.attr["parameters"].s) == (b"(1, 1)", b"416")


def test_ports_and_a_layer_called_twice():
    graph = to_graph_def(networks.awkward())
    nodes, ops = by_name(graph), Counter(node.op for node in graph.node)
    assert [inputs(nodes[name])[0][1] for name in ("top", "bottom")] == [0, 1]
    assert (ops["Convolution"], ops["Parameter"], ops["Randn"], ops["Pad"], ops["Interpolate"]) == (2, 2, 2, 1, 1)


def test_a_modules_parameters_are_found_given_or_not():
    loss = networks.modules()
    graph = to_graph_def(loss, parameters=networks.modules.net)
    assert by_name(graph)["unit1/first/conv/W"].op == "Parameter"
    assert graph == to_graph_def(loss)


def test_name_scope_nests_decorates_and_changes_nothing():
    def body(x):
        with name_scope("cuda half"):
            h = F.tanh(x)
        return PF.affine(h, 2, name="fc")

    x = named((1, 2), "x")
    x.d = 1
    context = repr(nn.get_current_context())
    plain, scoped = PF.affine(F.tanh(x), 2, name="fc"), name_scope("outer")(body)(x)
    nn.forward_all([plain, scoped])
    assert plain.d.tolist() == scoped.d.tolist() and repr(nn.get_current_context()) == context
    assert list(nn.get_parameters()) == ["fc/affine/W", "fc/affine/b"]
    assert {"outer/cuda_half/Tanh", "outer/fc/affine/Affine"} <= set(by_name(to_graph_def(scoped)))


TYPED = [
    "",
    "/a",
    "^a",
    "a:1",
    "a",
    "a/a",
    "constructor",
    "__root__",
    "__proto__",
    "損失",
    "<b>",
    "a b",
    "output",
    "ReLU",
]
ASCII = [name for name in TYPED if name.isascii()]  # NNabla takes no others for a Variable.


@pytest.mark.parametrize("seed", range(150))
def test_random_graphs_have_nothing_missing_dangling_or_twice(seed):
    rng = random.Random(seed)
    pool = [named((2, 2), rng.choice(ASCII)) for _ in range(2)]
    makers = [
        lambda a, b: [F.relu(a)],
        lambda a, b: [a + b],
        lambda a, b: [F.stack(*F.split(a)[::-1])],
        lambda a, b: [F.constant(1, (2, 2)), F.squared_error(a, b)],
        lambda a, b: [PF.affine(a, 2, name=rng.choice(["p", "q", "r/p", "r/q/s", "損失", "ReLU"]))],
        lambda a, b: [PF.affine(a, 2, name=rng.choice("pq"))],
    ]
    for _ in range(rng.randrange(1, 50)):
        make = rng.choice(makers)
        make = name_scope(rng.choice(TYPED))(make) if rng.random() < 0.2 else make
        pool += make(rng.choice(pool[-4:]), rng.choice(pool))
        pool[-1].name = rng.choice(ASCII) if rng.random() < 0.2 else ""
    outputs = list(dict.fromkeys([pool[-1], rng.choice(pool)]))
    functions = set()
    for output in outputs:
        output.visit(functions.add)
    leaves = {v for v in [*outputs, *(v for f in functions for v in f.inputs)] if v.parent is None}

    def kind(variable):
        return variable.parent.info.type_name if variable.parent else "Parameter" if variable.need_grad else "Input"

    def wire(variable):
        return kind(variable), variable.parent.outputs.index(variable) if variable.parent else 0

    expected = [(f.info.type_name, tuple(map(wire, f.inputs))) for f in functions]
    expected += [(kind(v), ()) for v in leaves] + [("Output", (wire(v),)) for v in outputs]
    graph = to_graph_def(outputs)
    check_drawable(graph)
    nodes = by_name(graph)
    drawn = [(node.op, tuple((nodes[name].op, port) for name, port in inputs(node))) for node in graph.node]
    assert Counter(drawn) == Counter(expected)


def test_a_chain_of_100_000_functions():
    code = """import os, sys, nnabla as nn, nnabla.functions as F, nnabla_tensorboard as tb
sys.modules["nnabla.nnabla"] = None  # NNabla searches the disk for this twice per function, in vain.
h = nn.Variable((1,))
for _ in range(100_000):
    h = F.tanh(h)
print(len({node.name for node in tb.to_graph_def(h).node}), flush=True)
os._exit(0)  # NNabla frees a chain recursively, and would overflow its stack."""
    assert python("-c", code).stdout.split()[-1] == "100002"


@pytest.mark.parametrize(("source", "error"), [([], ValueError), (3, TypeError), ({"a": None}, TypeError)])
def test_what_is_no_network(source, error):
    with pytest.raises(error, match="Variable"):
        to_graph_def(source)
