"""The progress output of a running job."""

from archwright.api.progress import ProgressReporter
from archwright.storage.base import WriteBatch
from tests.helpers.stored_jobs import INITIAL_EVENT_COUNT, create_leased_job


def append_log_lines(job, lines_by_number):
    job.store.commit(
        job.name, job.lease_token, WriteBatch(position=INITIAL_EVENT_COUNT, log_lines=list(lines_by_number.items()))
    )


def test_reporter_prints_each_new_line_once_with_control_characters_escaped(capsys):
    job = create_leased_job()
    append_log_lines(job, {1: "from an earlier run"})

    with ProgressReporter(job.store, job.name, quiet=False) as reporter:
        append_log_lines(job, {2: "\x1b[2Jfirst"})
        reporter.poll()
        reporter.poll()
        append_log_lines(job, {3: "second"})

    assert capsys.readouterr().err == "\\x1b[2Jfirst\nsecond\n"


def test_reporter_omits_the_final_status_that_the_caller_reports(capsys):
    job = create_leased_job(state="failed", reason="all trials failed:\nTraceback")

    with ProgressReporter(job.store, job.name, quiet=False):
        append_log_lines(job, {1: "12:00:00 trial 1 failed", 2: "12:00:01 failed: all trials failed:", 3: "Traceback"})

    assert capsys.readouterr().err == "12:00:00 trial 1 failed\n"


def test_quiet_reporter_prints_nothing(capsys):
    job = create_leased_job()

    with ProgressReporter(job.store, job.name, quiet=True):
        append_log_lines(job, {1: "trial 1 done"})

    assert capsys.readouterr().err == ""
