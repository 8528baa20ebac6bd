"""Time the commands, `Searcher.ask` and image reading, each on a small and a large input. Commands include start-up."""

import argparse
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import archwright
from archwright.core.states import RunState
from archwright.job.summary import summarize_pending_job
from archwright.storage.base import WriteBatch, open_store
from archwright.workers.tasks.images.settings import ImagesSettings
from benchmarks.scale import Simulation
from benchmarks.versus_tune import WIDE_SPACE
from tests.helpers.redis_server import RedisServer
from tests.helpers.workspace import Workspace

_COMMAND_REPEAT_COUNT = 3
_PROPOSAL_REPEAT_COUNT = 12
_CLASS_COUNT = 10

_COMMANDS_BY_STORE = {
    "SQLite": ["status", "trials --top 10", "trials --format json", "trials --format csv", "report"],
    "Redis": ["status", "trials --top 10"],
}
_SEARCHER_SPACES = {
    "8 decisions": {f"d{index}": list("abcde") for index in range(8)},
    "12-layer conv": {"kind": "conv", "layers": 12},
}


def time_help(workspace):
    """Print the duration of `archwright --help`."""
    seconds = _measure_median_seconds(partial(workspace.run_cli, "--help"), _COMMAND_REPEAT_COUNT)
    print(f"--help: {seconds:.2f} s")


def time_read_only_commands(workspace, redis_url):
    """Print the durations of `status`, `trials` and `report` for simulated jobs in both stores."""
    store_urls = {"SQLite": workspace.sqlite_url, "Redis": redis_url}
    for trial_count in (100, 15_000):
        job_name = f"job{trial_count}"
        batch = _simulate_finished_job(trial_count)
        for store_name, store_url in store_urls.items():
            open_store(store_url).create_job(job_name, "", batch)
            for command in _COMMANDS_BY_STORE[store_name]:
                run_command = partial(workspace.run_cli, *command.split(), job_name, "--store", store_url)
                repeat_count = _COMMAND_REPEAT_COUNT if command == "status" else 1
                seconds = _measure_median_seconds(run_command, repeat_count)
                print(f"{command}, {trial_count} trials, {store_name}: {seconds:.2f} s", flush=True)


def time_resume(workspace):
    """Print the duration of `resume` for one more trial of a finished job."""
    for trial_count in (1000, 10_000):
        job_name = f"resumed{trial_count}"
        search = {"strategy": "reinforce", "trials": trial_count}
        workspace.run_cli("run", workspace.create_job("return architecture['d0']", WIDE_SPACE, job_name, search=search))
        seconds = _measure_seconds(partial(workspace.run_cli, "resume", job_name, "--trials", trial_count + 1))
        print(f"resume, for one more trial after {trial_count}: {seconds:.1f} s", flush=True)


def time_check_and_export(workspace):
    """Print the durations of `check` and `export` for shallow and deep networks."""
    for layer_count in (4, 40):
        job_name = f"layers{layer_count}"
        settings = {
            "space": {"kind": "conv", "layers": layer_count, "heights": [1, 3], "widths": [1, 3]},
            "task": {"kind": "images", "data": "digits", "epochs": 1, "train_size": 64, "valid_size": 64},
            "search": {"trials": 1},
        }
        job_file = workspace.write_job_file(settings, job_name)
        workspace.run_cli("run", job_file)
        for command, argument in (("check", job_file), ("export", job_name)):
            seconds = _measure_seconds(partial(workspace.run_cli, command, argument))
            print(f"{command}, {layer_count} layers: {seconds:.1f} s", flush=True)


def time_proposals():
    """Print the duration of `Searcher.ask` and `tell` for each architecture, after few and after many results."""
    for space_name, space in _SEARCHER_SPACES.items():
        for result_count in (100, 10_000):
            searcher = archwright.Searcher(space, goal="max")
            coefficients = np.random.default_rng(0).normal(size=len(searcher.space.decisions))
            random_architectures = archwright.Searcher(space, "random", goal="max").ask(result_count)
            _tell_linear_scores(searcher, random_architectures, coefficients)
            _tell_linear_scores(searcher, searcher.ask(1), coefficients)  # Warm-up.
            single_ms = _measure_proposal_ms(searcher, coefficients, batch_size=1)
            batched_ms = _measure_proposal_ms(searcher, coefficients, batch_size=4)
            print(
                f"Searcher.ask, {space_name}, {result_count} results: "
                f"{single_ms:.0f} ms alone, {batched_ms:.0f} ms each in batches of 4",
                flush=True,
            )


def time_image_reading(directory):
    """Print the duration of reading many small and a few large image files, without and with the cache."""
    for image_count, side_length, extension in ((20_000, 28, "png"), (400, 2000, "jpg")):
        data_directory = directory / extension
        _write_random_images(data_directory, image_count, side_length, extension)
        read_data = partial(ImagesSettings(kind="images", data=str(data_directory)).read_data, 0)
        uncached_seconds = _measure_seconds(read_data)
        cached_seconds = _measure_seconds(read_data)
        print(
            f"{image_count} {extension} files of {side_length} x {side_length}: "
            f"{uncached_seconds:.2f} s, then {cached_seconds:.2f} s from the cache",
            flush=True,
        )


def _simulate_finished_job(trial_count):
    """Return the write batch that stores a simulated job."""
    simulation = Simulation(worker_count=8, trial_count=trial_count, replica_count=2)
    simulation.run_job()
    summary = summarize_pending_job(simulation.state) | {"state": RunState.FINISHED}
    return WriteBatch(events=simulation.stored_events, summary=summary)


def _tell_linear_scores(searcher, architectures, coefficients):
    for architecture in architectures:
        searcher.tell(architecture, coefficients @ searcher.space.encode(architecture))


def _measure_proposal_ms(searcher, coefficients, batch_size):
    def run_search_steps():
        for _ in range(_PROPOSAL_REPEAT_COUNT):
            _tell_linear_scores(searcher, searcher.ask(batch_size), coefficients)

    return 1000 * _measure_seconds(run_search_steps) / (_PROPOSAL_REPEAT_COUNT * batch_size)


def _write_random_images(data_directory, image_count, side_length, extension):
    rng = np.random.default_rng(0)
    for index in range(image_count):
        class_directory = data_directory / str(index % _CLASS_COUNT)
        class_directory.mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(rng.integers(0, 256, (28, 28, 3), np.uint8))
        image.resize((side_length, side_length)).save(class_directory / f"{index}.{extension}")


def _measure_seconds(function):
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def _measure_median_seconds(function, repeat_count):
    return statistics.median(_measure_seconds(function) for _ in range(repeat_count))


def main():
    """Run every measurement in a temporary directory, with its own store and cache."""
    argparse.ArgumentParser(description=__doc__).parse_args()
    with (
        tempfile.TemporaryDirectory() as directory_name,
        Workspace(Path(directory_name)).activate() as workspace,
        RedisServer(workspace.directory / "redis") as redis_server,
    ):
        time_help(workspace)
        time_read_only_commands(workspace, redis_server.url)
        time_resume(workspace)
        time_check_and_export(workspace)
        time_proposals()
        time_image_reading(workspace.directory)


if __name__ == "__main__":
    main()
