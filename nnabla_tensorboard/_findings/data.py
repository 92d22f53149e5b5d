"""Rules about what the script feeds the network."""

from __future__ import annotations

from collections import Counter
from statistics import median

from .._watchers.evidence import Evidence, Feed, Labels, Look
from . import thresholds as limit
from .signs import Looks, Sign, lasted, number, span, streak


def input_scale(looks: Looks, evidence: Evidence) -> Sign | None:
    seen = streak(looks, _badly_scaled)
    if not (feed := _badly_scaled(looks[-1])):
        return None
    return Sign(
        feed.layer,
        f"The input is far from unit size: {feed.layer} gets values from {number(feed.low or 0)} to "
        f"{number(feed.high or 0)}, with a root mean square of {number(feed.size or 0)}.",
        "Scale the input to a mean near 0 and a spread near 1, once: divide pixels by 255, or standardise.",
        seen[0].age,
        # Large input can wreck the weights in the first update, so there is no time for a second opinion.
        sure=len(seen) >= limit.LOOKS or ((feed.size or 0) > 1 and (len(looks) == 1 or bool(evidence.non_finite))),
    )


def _badly_scaled(look: Look) -> Feed | None:
    feeds = [feed for feed in look.feeds if feed.size and not feed.ids]  # All zeros is an initial state.
    if not feeds:
        return None
    # Large input does no harm before a normalization. Small input does, because of that function's epsilon.
    large = [feed for feed in feeds if (feed.size or 0) >= limit.INPUT_LARGE and not feed.normalized]
    all_small = all(max(-(feed.low or 0), feed.high or 0) < limit.INPUT_SMALL for feed in feeds)
    only_input = not any(feed.ids for feed in look.feeds)
    return max(feeds if all_small and only_input else large, key=lambda feed: feed.size or 0, default=None)


def constant_input(looks: Looks, evidence: Evidence) -> Sign | None:
    def unchanged(feed: Feed) -> list[Look]:
        key = feed.layer, feed.fingerprint
        return streak(looks, lambda look: key in ((each.layer, each.fingerprint) for each in look.feeds))

    batches = [feed for feed in looks[-1].feeds if feed.is_batch]
    constant = [feed for feed in batches if feed.fingerprint is not None and len(unchanged(feed)) > 1]
    # Beside an input that changes, a constant one is a table of some kind, unless they go the same way,
    # as a GAN's real and generated samples do.
    changing = {(feed.kernel, feed.shape) for feed in batches if feed not in constant}
    for feed in constant:
        if (not changing or (feed.kernel, feed.shape) in changing) and 1 < feed.shape[0] <= limit.WHOLE_DATA_SET:
            seen = min(map(unchanged, constant), key=len)
            return Sign(
                feed.layer,
                f"The batch never changes: {feed.layer} has had the same input for {span(seen)} steps.",
                "Assign a new batch to the input's .d inside the loop; a new Variable there does not reach a graph "
                "that is already built. If this batch is the whole data set, nothing is wrong.",
                seen[0].age,
                lasted(seen, limit.CONSTANT_PATIENCE, evidence),
            )
    return None


def bad_labels(looks: Looks, evidence: Evidence) -> Sign | None:
    for labels in looks[-1].labels:
        low, high = labels.values[0], labels.values[-1]
        got = f"{labels.layer} gets labels from {low:g} to {high:g}"
        if labels.classes is None:
            if low < -limit.TARGET_MARGIN or high > 1 + limit.TARGET_MARGIN:
                advice = "Map the labels to 0 and 1. For more than two classes, use softmax_cross_entropy."
                return Sign(labels.layer, f"{got}, but a binary cross entropy takes 0 to 1.", advice, looks[-1].age)
        elif high >= labels.classes or _begins_at_minus_one(labels, looks):
            return Sign(
                labels.layer,
                f"{got}, but its {labels.classes} classes are 0 to {labels.classes - 1}.",
                "Number the classes from 0, and give the last layer one output for each. "
                "NNabla skips a negative label, and reads the wrong memory for one that is too large.",
                looks[-1].age,
            )
    return None


def _begins_at_minus_one(labels: Labels, looks: Looks) -> bool:
    """-1 means "skip this sample", unless it is as common as a class and just the last class is missing."""
    classes = labels.classes or 0
    if labels.values[0] != -1:
        return False
    counts: Counter[int] = Counter()
    for each in (each for look in looks for each in look.labels if each.layer == labels.layer):
        counts.update(dict(zip(each.values.tolist(), each.counts.tolist())))
    even = sum(counts.values()) / classes
    shifted = set(counts) == set(range(-1, classes - 1)) or (classes == 2 and set(counts) == {-1, 1})
    return shifted and even >= limit.LABELS_PER_CLASS and even / 2 < counts[-1] < even * 2


def slow_data(evidence: Evidence) -> Sign | None:
    if not (timings := evidence.timings):
        return None
    inside, outside = map(median, zip(*timings))
    steadily = sorted(timing.outside for timing in timings)[len(timings) // 4]  # A busy machine delays some steps.
    if steadily < limit.OUTSIDE_SECONDS or outside < limit.OUTSIDE_SHARE * (inside + outside):
        return None
    return Sign(
        None,
        f"{outside / (inside + outside):.0%} of an iteration passes outside the network: {number(1e3 * outside)} ms, "
        f"against {number(1e3 * inside)} ms for the passes and the update.",
        "Usually that is loading data. Cache or preprocess it, or load it ahead in a thread, as data_iterator does.",
        evidence.age,
        len(timings) >= limit.TIMINGS.of(evidence),
    )
