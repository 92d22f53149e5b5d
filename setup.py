"""The one thing that setup.cfg cannot declare."""

from setuptools import Extension, setup

# Optional, so that the package installs without a C compiler. Statistics and large histograms then take longer.
tally = Extension(
    "nnabla_tensorboard._summaries._tally",
    ["nnabla_tensorboard/_summaries/_tally.c"],
    extra_compile_args=["-O3"],
    optional=True,
)
setup(ext_modules=[tally])
