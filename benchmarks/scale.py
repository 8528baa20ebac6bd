"""Measure the coordinator's state under a simulated clock, at the paper's size and at ten times that."""

import argparse
import heapq
import json
import resource
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from archwright.config.job import parse_job
from archwright.core.states import RunState, TrialState
from archwright.job.decoding import create_initial_event, decode_samples
from archwright.job.events import BatchProposed, Event, TrialFinished, TrialStarted
from archwright.job.reducers import apply_event, create_state
from archwright.job.status import ControllerMetrics, WorkerCounts
from archwright.job.summary import summarize_job
from archwright.job.termination import RunStatus, check_search_termination

PROPOSAL_SECONDS = 0.1
MEDIAN_TRIAL_SECONDS = 3600
_TRIAL_SECONDS_LOG_STD = 0.4
_TRIAL_METRICS = {"params": 4_201_630, "flops": 8e9, "latency_ms": 90.0}


@dataclass(order=True)
class _ScheduledCall:
    time: float
    callback: Callable[[], None] = field(compare=False)


class Simulation:
    """A discrete-event simulation of a job. Replicas sample uniformly, since only the coordinator is measured.

    Attributes:
        state: The job's state, updated by the real reducers.
        stored_events: The job's journal.
        event_seconds: The real time that the coordinator spent on each event.
        staleness_values: For each policy update, the number of updates since its batch was sampled.
    """

    def __init__(self, worker_count: int, trial_count: int, replica_count: int) -> None:
        job = parse_job(
            {
                "space": {"kind": "conv", "layers": 15},
                "task": {"kind": "images", "data": "cifar10"},
                "search": {"strategy": "reinforce", "trials": trial_count, "early_stopping": False},
                "cluster": {"shards": 20, "replicas": replica_count, "workers": worker_count},
            }
        )
        initial_event = create_initial_event(job).model_copy(update={"time": 0.0})
        self.state = create_state(initial_event)
        self.stored_events = [initial_event.to_stored()]
        self.event_seconds: list[float] = []
        self.staleness_values: list[int] = []
        self._cluster = job.cluster
        self._space = job.space.build_space()
        self._rng = np.random.default_rng(0)
        self._now = 0.0
        self._schedule: list[_ScheduledCall] = []
        self._idle_worker_ids = list(range(worker_count))
        self._pending_proposal_count = 0
        self._update_counts_by_proposal: list[int] = []

    def run_job(self) -> None:
        """Simulate the job until its budget is exhausted."""
        while self.state.unfinished_trial_count:
            self._start_trials()
            self._request_proposals()
            scheduled_call = heapq.heappop(self._schedule)
            self._now = scheduled_call.time
            scheduled_call.callback()

    def compute_utilization(self) -> float:
        """Return the fraction of worker time spent in trials, up to the start of the last trial."""
        attempts = self.state.timeline.finished_attempts
        last_start_time = max(attempt.start_time for attempt in attempts)
        busy_seconds = sum(min(attempt.end_time, last_start_time) - attempt.start_time for attempt in attempts)
        return busy_seconds / (last_start_time * self._cluster.workers)

    def _start_trials(self) -> None:
        while self._idle_worker_ids and self.state.queue:
            trial_id = self.state.queue[0].id
            worker_id = self._idle_worker_ids.pop()
            self._record_event(TrialStarted(time=self._now, trial_id=trial_id, worker_id=worker_id))
            finish_time = self._now + MEDIAN_TRIAL_SECONDS * self._rng.lognormal(0, _TRIAL_SECONDS_LOG_STD)
            heapq.heappush(
                self._schedule, _ScheduledCall(finish_time, partial(self._finish_trial, trial_id, worker_id))
            )

    def _request_proposals(self) -> None:
        needed_count = min(len(self._idle_worker_ids), self.state.remaining_proposal_count)
        while (
            self._pending_proposal_count * self._cluster.samples < needed_count
            and self._pending_proposal_count < self._cluster.replicas
        ):
            self._pending_proposal_count += 1
            heapq.heappush(self._schedule, _ScheduledCall(self._now + PROPOSAL_SECONDS, self._propose_batch))

    def _finish_trial(self, trial_id: int, worker_id: int) -> None:
        score = self._rng.random()
        self._record_event(
            TrialFinished(time=self._now, trial_id=trial_id, state=TrialState.DONE, score=score, metrics=_TRIAL_METRICS)
        )
        self._idle_worker_ids.append(worker_id)
        for batch in self.state.history.policy_updates[len(self.staleness_values) :]:
            self.staleness_values.append(batch.id - self._update_counts_by_proposal[batch.proposal_id])

    def _propose_batch(self) -> None:
        self._pending_proposal_count -= 1
        proposal_id = len(self._update_counts_by_proposal)
        self._update_counts_by_proposal.append(len(self.state.history.policy_updates))
        token_matrix = self._space.sample_tokens(self._cluster.samples, len(self._space.decisions), self._rng)
        samples = [tuple(tokens) for tokens in token_matrix.tolist()]
        self._record_event(
            BatchProposed(
                time=self._now,
                proposal_id=proposal_id,
                replica_index=proposal_id % self._cluster.replicas,
                samples=samples,
                requires_gradient=True,
                fallback_samples=[],
                entropy=1.0,
                architectures=decode_samples(self._space, samples),
            )
        )

    def _record_event(self, event: Event) -> None:
        """Process one event as the coordinator does, and record the elapsed time."""
        worker_count = self._cluster.workers
        workers = WorkerCounts(wanted=worker_count, ready=worker_count, busy=worker_count)
        controller = ControllerMetrics(updates=0, entropy=None, staleness=None)
        start_time = time.perf_counter()
        apply_event(self.state, event)
        check_search_termination(self.state, self._now)
        summarize_job(self.state, RunStatus(RunState.RUNNING, ""), workers, controller, self._now)
        self.stored_events.append(event.to_stored())
        json.dumps(self.stored_events[-1])
        self.event_seconds.append(time.perf_counter() - start_time)


def main() -> None:
    """Print the measurements as Markdown table rows."""
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("| workers | trials | utilization | staleness | µs per event: first, last tenth | peak MB |")
    for scale in (1, 10):
        worker_count = 800 * scale
        simulation = Simulation(worker_count, trial_count=12_800 * scale, replica_count=100 * scale)
        simulation.run_job()
        microseconds = [tenth.mean() * 1e6 for tenth in np.array_split(np.array(simulation.event_seconds), 10)]
        peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"| {worker_count} | {simulation.state.finished_trial_count} | {simulation.compute_utilization():.2%} "
            f"| {np.mean(simulation.staleness_values):.0f} | {microseconds[0]:.0f}, {microseconds[-1]:.0f} "
            f"| {peak_megabytes:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
