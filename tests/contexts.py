"""NNabla's contexts. Tests on the GPU's skip where there is none."""

import pytest
from nnabla.ext_utils import get_extension_context

CONTEXTS = ["cpu", pytest.param("cudnn", marks=pytest.mark.cuda)]


def context(name, precision):
    if name == "cudnn":
        pytest.importorskip("nnabla_ext.cudnn")
    return get_extension_context(name, type_config=precision)
