"""Not built yet."""


def install() -> None:
    """`run` calls it before the script starts: set-up, argparse's hparams, and samples."""
