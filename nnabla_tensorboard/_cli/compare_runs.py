"""Not built yet."""

import argparse
from typing import Any


def add_parser(commands: Any) -> argparse.ArgumentParser:
    return commands.add_parser("compare")


def main(options: argparse.Namespace) -> None:
    raise NotImplementedError
