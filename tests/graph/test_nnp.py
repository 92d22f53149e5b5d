"""Saved networks."""

import re
import zipfile
from pathlib import Path

import networks
import nnabla as nn
import pytest
from graphs import by_name, check_drawable, folded, shapes, structure
from nnabla.utils.save import save

from nnabla_tensorboard import to_graph_def


def saved(path, **outputs):
    """Each keyword is a network's name."""
    named = {name: each if isinstance(each, dict) else {"y": each} for name, each in outputs.items()}
    described = [{"name": name, "batch_size": 7, "outputs": each, "names": {}} for name, each in named.items()]
    save(path, {"networks": described}, variable_batch_size=False)
    return path


def described(loop, variables, functions):
    """An .nntxt as Neural Network Console writes them. A name that ends in `*` is inside the loop."""

    def in_loop(name):
        return 'repeat_id: "L"' * name.endswith("*")

    lines = [f'network {{ name: "net" batch_size: 4 repeat_info {{ id: "L" times: {loop} }}']
    for name, dims in variables.items():
        kind, shape = "Parameter" if "/" in name else "Buffer", " ".join(f"dim: {dim}" for dim in dims)
        lines.append(f'variable {{ name: "{name.strip("*")}" type: "{kind}" {in_loop(name)} shape {{ {shape} }} }}')
    for name, sources, result, arguments in functions:
        wires = " ".join(f'input: "{source}"' for source in sources.split()) + f' output: "{result}"'
        lines.append(f'function {{ name: "{result}" type: "{name.strip("*")}" {in_loop(name)} {wires} {arguments} }}')
    Path("net.nntxt").write_text("\n".join([*lines, "}"]))
    return "net.nntxt"


def repeat_block(times=3):
    loop = f'repeat_param {{ repeat_id: "L" times: {times} }}'
    return described(
        times,
        {"x": (-1, 2), "start*": (-1, 2), "fc{L}/W*": (2, 2), "h*": (-1, 2), "y": (-1, 2)},
        [
            ("RepeatStart*", "x h", "start", loop),
            ("Affine*", "start fc{L}/W", "h", "affine_param { base_axis: 1 }"),
            ("RepeatEnd", "h", "y", loop),
        ],
    )


def recurrent_block():
    loop = 'recurrent_param { repeat_id: "L" length: 3 axis: 1 }'
    return described(
        3,
        {"x": (-1, 3, 2), "zero": (-1, 2), "now*": (-1, 2), "before*": (-1, 2), "h*": (-1, 2), "y": (-1, 3, 2)},
        [
            ("RecurrentInput*", "x", "now", loop),
            ("Delay*", "h zero", "before", loop),
            ("Add2*", "now before", "h", "add2_param { inplace: false }"),
            ("RecurrentOutput", "h", "y", loop),
        ],
    )


@pytest.mark.parametrize("suffix", [".nnp", ".nntxt"])
@pytest.mark.parametrize("name", ["lenet", "resnet50", "unet", "lstm", "transformer", "awkward"])
def test_saved_and_live_agree(name, suffix):
    outputs = networks.resnet50(width=2) if name == "resnet50" else getattr(networks, name)()
    live = to_graph_def(outputs)
    path = saved(f"model{suffix}", main=outputs)
    nn.clear_parameters()
    graph = to_graph_def(Path(path))
    check_drawable(graph)
    assert structure(graph) == structure(live)
    assert not nn.get_parameters(grad_only=False)


def test_a_saved_network_folds_as_the_live_one():
    loss = networks.resnet50(width=2)
    assert folded(to_graph_def(loss), "block2a") == folded(to_graph_def(saved("a.nnp", main=loss)), "block2a")


def test_a_proto_graph():
    loss = networks.lenet()
    live = structure(to_graph_def(loss))
    assert structure(to_graph_def(nn.graph_def.create_graph_from_variable("net", loss))) == live
    assert structure(to_graph_def(nn.graph_def.load(saved("a.nnp", main=loss)))) == live


def test_choosing_a_network(warned):
    path = saved("two.nnp", first=networks.lenet(), second=networks.lstm())
    assert "Split" in {node.op for node in to_graph_def(path, network="second").node} and not warned()
    assert "Convolution" in {node.op for node in to_graph_def(path).node} and "'second'" in warned()[0]
    with pytest.raises(ValueError, match="no network 'third'; it has 'first', 'second'"):
        to_graph_def(path, network="third")


@pytest.mark.parametrize("block", [repeat_block, recurrent_block])
def test_loops_unroll_as_nnabla_unrolls_them(block):
    path = block()
    graph = to_graph_def(path)
    check_drawable(graph)
    assert structure(to_graph_def(nn.graph_def.load(path))) == structure(graph)
    with nn.parameter_scope("", (scope := {})):
        loaded = nn.graph_def.load(path, parameter_scope=scope)
        loaded.expand_loop_control()
        theirs = loaded.default_graph()()
        live = to_graph_def(theirs, parameters=nn.get_parameters(grad_only=False))
    assert structure(graph, with_arguments=False) == structure(live, with_arguments=False)
    assert shapes(by_name(graph)["y"])[0][0] == 4


def test_weights_are_not_read_and_windows_text_is_the_same():
    path = Path(saved("a.nntxt", main=networks.lenet()))
    with zipfile.ZipFile("a.nnp", "w") as archive:
        archive.writestr("network.nntxt", b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
        archive.writestr("parameter.h5", b"not weights at all")
    assert to_graph_def("a.nnp") == to_graph_def(path)


def test_bad_files_name_their_cause():
    whole = {suffix: Path(saved(f"a{suffix}", main=networks.lenet())).read_bytes() for suffix in (".nnp", ".nntxt")}
    for name, content in {
        "cut.nnp": whole[".nnp"][:999],
        "cut.nntxt": whole[".nntxt"][:999],
        "text.nnp": b"hi",
    }.items():
        Path(name).write_bytes(content)
        with pytest.raises(ValueError, match=f"{name} is not an NNP.*truncated"):
            to_graph_def(name)
    with pytest.raises(FileNotFoundError, match="missing"):
        to_graph_def("missing.nnp")
    zipfile.ZipFile("empty.nnp", "w").close()
    with pytest.raises(ValueError, match="no network"):
        to_graph_def("empty.nnp")
    with pytest.raises(ValueError, match="cycle"):
        to_graph_def(described(1, {"a": (1,), "b": (1,)}, [("Tanh", "a", "b", ""), ("Tanh", "b", "a", "")]))


@pytest.mark.parametrize(
    ("block", "old", "new", "cause"),
    [
        (recurrent_block, "recurrent_param {[^}]*}", 'repeat_param { repeat_id: "L" }', "has no recurrent_param"),
        (repeat_block, "repeat_param {[^}]*}", "", "RepeatStart 'start' has no repeat_param"),
        (repeat_block, ' id: "L"', ' id: "M"', "the loop 'L', which has no length"),
        (repeat_block, 'input: "x" ', "", "has 1 inputs and 1 outputs; expected 2 and 1"),
    ],
)
def test_a_malformed_loop_names_its_cause(block, old, new, cause):
    path = Path(block())
    path.write_text(re.sub(old, new, path.read_text()))
    with pytest.raises(ValueError, match=f"net.nntxt.*{cause}"):
        to_graph_def(path)


@pytest.mark.parametrize("block", [repeat_block, recurrent_block])
def test_a_loop_with_any_one_field_missing_is_drawn_or_refused(block):
    path = Path(block())
    whole, refused = path.read_text(), 0
    for field in re.finditer(r'\w+: ("[^"]*"|\S+)|\w+ {[^{}]*}', whole):
        path.write_text(whole[: field.start()] + whole[field.end() :])
        try:
            check_drawable(to_graph_def(path))
        except ValueError as error:
            refused += str(error).startswith("net.nntxt")
    assert refused > 10


def test_limits():
    with zipfile.ZipFile("huge.nnp", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("network.nntxt", b" " * (2**26 + 1))
    with pytest.raises(ValueError, match="limit is 64 MiB"):
        to_graph_def("huge.nnp")
    with pytest.raises(ValueError, match="limit is 1,000,000"):
        to_graph_def(repeat_block(10**9))
