"""The thread that keeps a URL's spool uploaded, and the bounded waits for it."""

from __future__ import annotations

import contextlib
import math
import os
import queue
import shlex
import threading
import time
from typing import Callable, Iterator

from .._support.notices import Notices, logger
from .restore import restore
from .spool import Spool
from .store import Store, StoreError
from .upload import Uploader
from .urls import without_secrets

VARIABLE = "NNABLA_TENSORBOARD_WAIT"
PATIENCE_SECONDS = 30.0  # A wait ends when the store has not answered for so long,
LONGEST_WAIT = 20  # and a wait for an upload after so many times that, at the latest.


class _Job:
    def __init__(self, work: Callable[[_Job], None]) -> None:
        self.work = work
        self.done = threading.Event()
        self._abandoned = False
        self._lock = threading.Lock()

    def abandon(self) -> None:
        with self._lock:
            self._abandoned = True

    @contextlib.contextmanager
    def still_awaited(self) -> Iterator[bool]:
        """If so, the caller keeps waiting until the block ends."""
        with self._lock:
            yield not self._abandoned


class Mirror:
    """After its construction, nothing that goes wrong with the store raises."""

    def __init__(self, url: str, retire: Callable[[Mirror], bool]) -> None:
        """`retire` is asked between rounds whether the mirror is no longer needed."""
        self.url = without_secrets(url)
        self._patience = _patience()
        self._store = Store(url, lambda: self.spool.note_progress())
        self.spool: Spool = Spool.for_url(self.url)
        self._uploader = Uploader(self.spool, self._store)
        self._retire = retire
        self._stray = os.path.abspath(self.url)  # Where `os.makedirs(url)` leads.
        self._failing = False
        self._notices = Notices()
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()  # A signal handler may put one too.
        threading.Thread(target=self._serve, name="nnabla_tensorboard mirror", daemon=True).start()

    def open(self) -> None:
        """Wait until the spool has the stored history. If the store does not answer, go on without."""
        locks = self.spool.locks
        # A process that has joined has done this already.
        if not (self._failing or locks.is_shared()):
            self._wait_for(self._restore, math.inf)
        self.join()

    def join(self) -> None:
        self.spool.locks.join()
        self.spool.files.mkdir(parents=True, exist_ok=True)

    def send_every(self, seconds: float) -> None:
        if seconds < self._uploader.interval:
            self._uploader.interval = max(1.0, seconds)
            self._jobs.put(None)

    def flush(self) -> None:
        """In an outage it returns at once, since scripts call it while they train."""
        if not self._failing:
            self._wait_for(lambda job: self._uploader.send(everything=True), LONGEST_WAIT * self._patience)

    def close(self) -> bool:
        """Returns whether the wait ended with the round done."""
        return self._wait_for(
            lambda job: self._uploader.send(everything=True, last=True), LONGEST_WAIT * self._patience
        )

    def finish(self, keep_spool: bool) -> None:
        """At exit."""
        done = self.close()
        self._look_for_strays()
        self._retire = lambda mirror: True
        self.spool.locks.leave()
        if not self.spool.is_uploaded() and not (done and self.spool.locks.is_shared()):
            logger.warning(
                f"Not everything has reached {self.url}. The rest is in {self.spool.path}. To upload it, run: "
                f"nnabla-tensorboard sync {shlex.quote(str(self.spool.path))}"
            )
        elif done and not keep_spool:
            self.spool.remove_if_done()

    def _restore(self, job: _Job) -> None:
        spool = self.spool
        if not spool.locks.is_shared():
            with job.still_awaited() as awaited:
                if not (awaited and spool.locks.joined):
                    spool.ledger.compared = False
                    spool.save()
            self._uploader.send(everything=True)  # What a killed process has left.
            restore(spool, self._store, job.still_awaited)
        with job.still_awaited() as awaited:
            if awaited:
                spool.locks.join()

    def _wait_for(self, work: Callable[[_Job], None], limit: float) -> bool:
        job = _Job(work)
        self._jobs.put(job)
        began = heard = time.monotonic()
        progress = self.spool.last_progress()
        try:
            while not job.done.wait(0.1):
                now, before, progress = time.monotonic(), progress, self.spool.last_progress()
                heard = now if progress != before else heard
                if now - heard > self._patience:
                    self._fail(f"Cannot use {self.url}: it has not answered for {self._patience:g} seconds")
                    return False
                if now - began > limit:
                    return False
        finally:
            job.abandon()
        return not self._failing

    def _serve(self) -> None:
        while True:
            try:
                job = self._jobs.get(timeout=self._uploader.interval)
            except queue.Empty:
                job = None
            if job is None and self._retire(self):
                return
            self._run(job or _Job(lambda job: self._uploader.send()))

    def _run(self, job: _Job) -> None:
        try:
            with self.spool.turn():
                job.work(job)
            self._look_for_strays()
        except StoreError as error:
            self._fail(str(error))
        except Exception as error:  # Such as a full disk. The thread must live to try again.
            self._fail(f"Cannot mirror {self.url}: {error!r}")
        else:
            self._failing = False
        finally:
            job.done.set()

    def _fail(self, reason: str) -> None:
        self._failing = True
        unseen = "" if self.spool.locks.joined else " It begins without the stored logs and checkpoints, if any."
        self._notices.warn_once(
            "store",
            f"{reason}. Training goes on.{unseen} Everything is kept in {self.spool.path}, and is uploaded as soon as "
            "the store takes it.",
        )

    def _look_for_strays(self) -> None:
        if any(files for _, _, files in os.walk(self._stray)):
            self._notices.warn_once(
                "stray",
                f"The script has taken {self.url} for a path, so its files in {self._stray} are NOT uploaded. Join "
                "file names with `monitor.save_path` instead.",
            )


def _patience() -> float:
    text = os.environ.get(VARIABLE) or str(PATIENCE_SECONDS)
    with contextlib.suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise ValueError(f"Got {VARIABLE}={text!r}; expected a number of seconds, above 0")
