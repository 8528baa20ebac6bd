"""Job states built from typed events, with no coordinator."""

import json

from archwright.config.job import parse_job
from archwright.core.states import TrialState
from archwright.job.decoding import create_initial_event, decode_samples
from archwright.job.events import BatchProposed, EpochReported, TrialFinished, TrialStarted
from archwright.job.journal import replay_journal
from archwright.job.reducers import apply_event

CUSTOM_JOB = {
    "space": {"kind": "choices", "choices": {"a": [0, 1, 2], "b": list(range(20))}},
    "task": {"kind": "custom", "evaluate": "train.py:evaluate"},
    "search": {"goal": "max"},
}


class Journal:
    """A list of stored events, and the state that they were applied to one by one."""

    def __init__(self, raw_settings=CUSTOM_JOB):
        self.job = parse_job(raw_settings)
        self.space = self.job.space.build_space()
        self.stored_events = [to_json_value(create_initial_event(self.job).model_copy(update={"time": 0}))]
        self.state = replay_journal(self.stored_events)

    def record_event(self, event):
        self.stored_events.append(to_json_value(event))
        apply_event(self.state, event)

    def propose_samples(self, samples, proposal_id=None, requires_gradient=False, time=0):
        event = BatchProposed(
            time=time,
            proposal_id=len(self.stored_events) if proposal_id is None else proposal_id,
            replica_index=0,
            samples=samples,
            requires_gradient=requires_gradient,
            fallback_samples=[],
            entropy=None,
            architectures=decode_samples(self.space, samples),
        )
        self.record_event(event)

    def run_trial(self, trial_id, start_time=0, end_time=0, score=0.5):
        self.record_event(TrialStarted(time=start_time, trial_id=trial_id, worker_id=1))
        self.report_epoch(trial_id, 1, end_time, score)
        self.record_event(TrialFinished(time=end_time, trial_id=trial_id, state=TrialState.DONE, score=score))

    def report_epoch(self, trial_id, epoch, time=0, score=0.5, has_checkpoint=False):
        self.record_event(
            EpochReported(
                time=time, trial_id=trial_id, epoch=epoch, score=score, has_checkpoint=has_checkpoint, costs={}
            )
        )


def to_json_value(event):
    return json.loads(json.dumps(event.to_stored()))
