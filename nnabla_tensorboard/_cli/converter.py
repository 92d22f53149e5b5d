"""Finds the files that `nnabla.monitor` and `nnabla_cli train` leave behind, a script's own samples, and their tags."""

from __future__ import annotations

import contextlib
import functools
import os
from collections import Counter
from typing import Any, Iterator, NamedTuple

from .._history import kinds
from .._history.catch_up import CONVERTED
from .._history.index import OFFSET_BITS
from .._history.monitor_file import MonitorFile
from .._history.monitors import SERIES_FAMILY, TILE_FAMILY, TIMER_FAMILY, family_tag
from .._history.picture_files import NAME as PICTURE_NAME
from .._history.picture_files import PictureFiles
from .._history.text_files import REPORT, SERIES, TIMER, TOTAL_SECONDS, ReportFile, SeriesFile, TimerFile
from .._support.paths import REPLACED, file_stem
from .._writer.output import Output
from . import samples
from .convert_messages import Messages, WithProgress
from .sample_source import SampleSource

_SUFFIXES = {SERIES_FAMILY: SERIES, TIMER_FAMILY: TIMER, TILE_FAMILY: ""}  # In the order of their right to a name.
_OUR_FILES = ("projector_config.pbtxt", "tensors.tsv", "metadata.tsv")


class Source(NamedTuple):
    file: MonitorFile
    run: str  # The directory whose events it belongs in.
    name: str  # What its tags begin with.


class _Stored(NamedTuple):
    """A tag that has events already."""

    run: str
    tag: str
    family: str
    last_place: int


def convert_tree(top: str) -> int:
    """Returns the number of bad lines and files, each of which has been named on stderr."""
    converter = Converter(top, Messages())
    found = False
    for source in converter.sources():
        with converter.guarded(source):
            if isinstance(source.file, SampleSource):
                source.file.advance(settle=0)
            found |= converter.convert(source)
    converter.close()
    if not found:
        raise ValueError(f"{top} has no *.series.txt, *.timer.txt, {REPORT}, picture or WAV file to convert")
    converter.tell_of_other_files()
    return converter.messages.faults


class Converter:
    def __init__(self, top: str, messages: Messages) -> None:
        if not os.path.isdir(top):
            raise ValueError(f"{top} is not a directory")
        self.messages = messages
        self._top = top
        self._outputs: dict[str, Output] = {}
        # By the tag's file, because `a b/c` in one run is `c` in the folder `a-b`.
        self._stored: dict[str, _Stored] = {}
        self._other_files: Counter[str] = Counter()  # By their extensions.

    def sources(self) -> Iterator[Source]:
        self._other_files.clear()
        sample_runs: dict[str, str] = {}  # For each directory, the run that its samples belong to.
        for directory, folders, files in os.walk(self._top, onerror=lambda error: self.messages.complain(str(error))):
            folders.sort()
            if any("tfevents" in name for name in files):
                if directory not in self._outputs:
                    self._note_events(directory)
                folders[:] = [name for name in folders if name != REPLACED]
            run = directory if samples.is_run(files) else sample_runs.pop(directory, directory)
            sample_runs.update((os.path.join(directory, name), run) for name in folders)
            yield from self._find(directory, files, run)
            if run == directory:
                stored, is_monitors = self._output(run).stored(), functools.partial(self._is_monitors_picture, run)
                yield Source(self.open(SampleSource, run, stored, is_monitors), run, "")

    def open(self, kind: Any, *arguments: Any) -> Any:
        """Makes each MonitorFile."""
        return kind(*arguments)

    @contextlib.contextmanager
    def guarded(self, source: Source) -> Iterator[None]:
        """A fault in one file does not stop the others."""
        self.messages.begin_file()
        try:
            yield
        except (OSError, ValueError) as error:
            self.messages.complain(f"{source.file.path}: {getattr(error, 'strerror', None) or error}")

    def convert(self, source: Source) -> bool:
        """Log the points that the events lack. Returns False for a run that has no samples."""
        written, endings = 0, source.file.endings(self.messages.complain)
        file = WithProgress(source.file)
        for ending in endings:
            output, tag = self.target(source, ending)
            written += output.catch_up(file, ending, tag)
            output.flush()
        found = bool(endings) or not isinstance(source.file, SampleSource)
        self.report(source, written, even_if_none=found and not self.messages.only_news)
        return found

    def target(self, source: Source, ending: str) -> tuple[Output, str]:
        """The run and the tag for one of a file's curves."""
        stored = (
            None
            if isinstance(source.file, SampleSource)
            else self._stored.get(file_stem(source.run, source.name + ending))
        )
        return self._output(stored.run if stored else source.run), stored.tag if stored else source.name + ending

    def report(self, source: Source, written: int, even_if_none: bool = False) -> None:
        what = "points"
        if isinstance(source.file, SampleSource):
            what = "samples"
            for path, reason in source.file.files.damaged.items():
                self.messages.complain(f"{path}: {reason}")
            for path, reason in source.file.files.skipped.items():
                self.messages.say_once(f"{path} is skipped: {reason}")
        if written or even_if_none:
            self.messages.say(f"{source.file.path}: {written:,} new {what}")

    def tell_of_other_files(self) -> None:
        if self._other_files:
            counts = [f"{count:,} {extension}" for extension, count in self._other_files.most_common(20)]
            self.messages.say_once(f"Skipped, as they hold no curve, picture or WAV sound: {', '.join(counts)}")

    def close(self) -> None:
        for output in self._outputs.values():
            output.close()

    def _note_events(self, directory: str) -> None:
        tags = self._output(directory).stored().tags
        for tag, series in tags.items():
            total = tags.get(tag + TOTAL_SECONDS)
            last_file = max(series.highest)
            is_timer = total is not None and max(total.highest) == last_file
            family = TILE_FAMILY if series.kind == kinds.IMAGE else TIMER_FAMILY if is_timer else SERIES_FAMILY
            stored = _Stored(directory, tag, family, series.places[-1] if series.places else last_file << OFFSET_BITS)
            stem = file_stem(directory, tag)
            if stem not in self._stored or self._stored[stem].last_place < stored.last_place:
                self._stored[stem] = stored

    def _find(self, directory: str, files: list[str], sample_run: str) -> Iterator[Source]:
        """The monitors' files in one directory."""
        files = sorted(name for name in files if not name.startswith("."))  # Such as macOS's metadata.
        for file in files:
            path = os.path.join(directory, file)
            if file == REPORT:
                yield Source(self.open(ReportFile, path), directory, "")
            for family, kind in ((SERIES_FAMILY, SeriesFile), (TIMER_FAMILY, TimerFile)):
                if file.endswith(suffix := _SUFFIXES[family]):
                    yield Source(self.open(kind, path), directory, self._name(path[: -len(suffix)], family))
            if not (samples.is_run([file]) or samples.kind_of(file) or file in _OUR_FILES):
                self._other_files[f"*{extension}" if (extension := os.path.splitext(file)[1]) else file] += 1
        run = directory if directory == self._top else os.path.dirname(directory)
        examples = {match[2] is None: match[0] for match in map(PICTURE_NAME.fullmatch, files) if match}
        for tiles, example in sorted(examples.items()):
            if self._is_monitors_picture(sample_run, os.path.join(directory, example)):
                name = self._name(directory, TILE_FAMILY) if tiles else _last_part(directory)
                yield Source(self.open(PictureFiles, directory, tiles), run, name)

    def _is_monitors_picture(self, run: str, path: str) -> bool:
        """By its name, unless `run` saw the script save it by its own means, and has logged it as a sample."""
        if not PICTURE_NAME.fullmatch(os.path.basename(path)):
            return False
        stored = self._output(run).stored().tags
        return not stored or samples.name_sample(run, path)[0] not in stored

    def _output(self, directory: str) -> Output:
        if directory not in self._outputs:
            self._outputs[directory] = Output(directory, CONVERTED)
        return self._outputs[directory]

    def _name(self, stem: str, family: str) -> str:
        """Monitors of different families may share a name, which tags cannot. The one that has it keeps it."""
        sharing = [other for other, suffix in _SUFFIXES.items() if other == family or os.path.exists(stem + suffix)]
        stored = self._stored.get(stem)
        keeper = stored.family if stored and stored.family in sharing else sharing[0]
        return _last_part(stem) if family == keeper else family_tag(_last_part(stem), family)


def _last_part(path: str) -> str:
    return os.fsencode(os.path.basename(os.path.abspath(path))).decode("utf-8", "replace")
