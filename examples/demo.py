"""Every kind of summary, in a few seconds. Then: tensorboard --logdir tmp.demo"""

from __future__ import annotations

import argparse
from pathlib import Path

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import numpy as np
from matplotlib.figure import Figure

from nnabla_tensorboard import SummaryWriter

rng = np.random.default_rng(0)


def curves(writer: SummaryWriter, rate: float) -> None:
    for step in range(100):
        loss = np.exp(-rate * step) + rng.normal(0, 0.02)
        writer.add_scalar("loss/mean", loss, step)
        writer.add_scalar("loss/low", loss - 0.1, step)
        writer.add_scalar("loss/high", loss + 0.1, step)
    writer.add_hparams({"rate": rate, "solver": "Adam", "layers": [64, 64]}, {"final loss": loss})


def charts(writer: SummaryWriter) -> None:
    for step in range(100):
        writer.add_scalars("waves", {"sin": np.sin(step / 10), "cos": np.cos(step / 10)}, step)
    writer.add_custom_scalars_marginchart(["loss/mean", "loss/low", "loss/high"], "Loss", "with its band")
    writer.add_custom_scalars_multilinechart(["loss/low", "loss/high"], "Loss", "bounds")


def distributions(writer: SummaryWriter) -> None:
    for step in range(20):
        values = nn.NdArray.from_numpy_array(rng.normal(step / 10, 1 + step / 20, 10_000))
        writer.add_histogram("drifting", values, step)
        writer.add_histogram("after ReLU", F.relu(values), step)
        labels = rng.integers(2, size=500)
        writer.add_pr_curve("detector", labels, 1 / (1 + np.exp(rng.normal((0.5 - labels) * step / 8))), step)


def pictures(writer: SummaryWriter) -> None:
    y, x = np.mgrid[-1:1:96j, -1:1:96j]
    phases = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    frames = (
        np.array([[np.sin(12 * np.hypot(x, y) - phase + shift) for shift in (0, 1, 2)] for phase in phases]) / 2 + 0.5
    )
    writer.add_image("rings/one", frames[0])
    writer.add_images("rings/batch", frames)
    writer.add_image_with_boxes("rings/boxes", frames[0], [[24, 24, 72, 72]], labels=["centre"], rescale=3)
    writer.add_video("rings/video", frames[None], fps=12)
    figure = Figure(figsize=(4, 3))
    figure.subplots().plot(frames[0, :, 48].T)
    writer.add_figure("rings/figure", figure)


def evaluation(writer: SummaryWriter) -> None:
    names = ["sky", "sun", "hill", "lake"]
    y, x = np.mgrid[0:1:96j, 0:1:96j]
    scenes = [[y > 0.85, y > 0.6 + np.sin(6 * x + 9 * at) / 9, np.hypot(x - at, y - 0.2) < 0.12] for at in (0.3, 0.7)]
    truth = np.array([np.select(scene, [3, 2, 1]) for scene in scenes])
    guess = np.roll(truth, 3, axis=2)
    photos = np.array([0.7, 1, 0.3, 0.5])[truth] * rng.uniform(0.8, 1, truth.shape)
    writer.add_images("scenes/inputs", photos[:, None], captions=["morning", "afternoon"])
    writer.add_masks("scenes/masks", guess, images=photos, class_names=names)
    writer.add_confusion_matrix("scenes/confusion", truth, guess, class_names=names)


def shapes(writer: SummaryWriter) -> None:
    classes = rng.integers(3, size=150)
    colours = np.eye(3)[classes]
    thumbnails = colours[:, :, None, None] * np.ones((8, 8))
    points = rng.normal(size=(3, 16))[classes] + rng.normal(0, 0.4, (150, 16))
    writer.add_embedding(points, np.array(["red", "green", "blue"])[classes], thumbnails, tag="clusters")
    corners = np.array([[1, 1, 1], [-1, -1, 1], [1, -1, -1], [-1, 1, -1]])
    writer.add_mesh("tetrahedron", corners, (corners + 1) / 2, [[0, 2, 3], [0, 3, 1], [0, 1, 2], [1, 3, 2]])


def main(logdir: Path) -> None:
    with SummaryWriter(logdir / "slow") as writer:
        curves(writer, 0.02)
    with SummaryWriter(logdir / "fast") as writer:
        curves(writer, 0.08)
        for show in (charts, distributions, pictures, evaluation, shapes):
            show(writer)
        writer.add_audio("tone", np.sin(2 * np.pi * 440 * np.arange(16_000) / 16_000) / 4, sample_rate=16_000)
        writer.add_text("notes", "Text is **Markdown**.\n\n| solver | rate |\n|---|---|\n| Adam | 0.08 |")
        writer.add_graph(PF.affine(F.relu(PF.affine(nn.Variable((8, 16)), 64, name="hidden")), 3, name="head"))
    print(f"To look: tensorboard --logdir {logdir}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logdir", type=Path, default="tmp.demo")
    main(parser.parse_args().logdir)
