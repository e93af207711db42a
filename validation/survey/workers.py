"""Run trials in processes that can be stopped, since a compiled loop does not heed a signal."""

import multiprocessing
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection, wait

from validation.survey.trials import Outcome, Trial, abandoned, draw_trial, run_trial, undrawn


class Worker:
    """A process that is sent an index, and sends back first the trial and then its outcome."""

    def __init__(self, seed: int) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(far_end, seed), daemon=True)
        self.process.start()
        far_end.close()
        self.trial: Trial | None = None
        self.began = 0.0

    def outcome(self, patience: float) -> Outcome | None:
        """Return the outcome if there is one by now. After `patience` seconds, stop the process and give up."""
        try:
            message = self.pipe.recv() if self.pipe.poll() else None
        except EOFError:
            if self.trial is None:
                raise RuntimeError("a process died before it began a trial") from None
            self.stop()
            return abandoned(self.trial, time.monotonic() - self.began, died=True)
        if isinstance(message, Outcome):
            self.trial = None
            return message
        if message:
            self.trial, self.began = message, time.monotonic()
        if self.trial and time.monotonic() - self.began > patience:
            self.stop()
            return abandoned(self.trial, patience, died=False)
        return None

    def stop(self) -> None:
        self.process.kill()
        self.process.join()


def outcomes(seed: int, indices: Sequence[int], jobs: int, patience: float) -> Iterator[Outcome]:
    """Yield the outcomes of these trials as they end."""
    waiting, busy = list(reversed(indices)), []

    def employ(worker: Worker) -> None:
        worker.pipe.send(waiting.pop())
        busy.append(worker)

    while waiting or busy:
        while waiting and len(busy) < jobs:
            employ(Worker(seed))
        wait([worker.pipe for worker in busy], timeout=1)
        for worker in list(busy):
            if outcome := worker.outcome(patience):
                busy.remove(worker)
                if waiting and worker.process.is_alive():
                    employ(worker)
                else:
                    worker.stop()
                yield outcome


def _serve(pipe: Connection, seed: int) -> None:
    """The seconds of an outcome include those of its reference."""
    from threadpoolctl import threadpool_limits

    import fpsolve as fp

    fp.solve(fp.Problem(fp.Potential("x^2")), fp.Gaussian(1, 1), [1])  # compiling is no part of the first trial
    with threadpool_limits(1):
        while True:
            index, began = pipe.recv(), time.process_time()
            try:
                trial = draw_trial(seed, index)
            except Exception as error:  # it fails the survey, but does not hide the other trials
                outcome = undrawn(index, error)
            else:
                pipe.send(trial)
                outcome = run_trial(trial)
            pipe.send(replace(outcome, seconds=time.process_time() - began))
