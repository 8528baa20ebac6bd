"""Run the Ray Tune side of a comparison, with actor reuse and without loggers.

It runs in its own process, as Archwright's CLI does. Its last line of output is a JSON list with each trial's
[Unix time of its last report, score], in order of time.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

from archwright.cluster.launch.embedded_ray import configure_loopback_only

# Ray is imported only after `configure_loopback_only`, since it reads its environment variables on import.


def run_empty_trial(config):
    """Return a result immediately."""
    return {"score": config["x"], "report_time": time.time()}


def run_import_trial(config):
    """Import torch, as any real trial would, and return a result."""
    import torch  # noqa: F401

    return run_empty_trial(config)


def run_training_trial(config, job, dataset):
    """Train the architecture whose tokens are in `config` with the reference loop, and report every epoch."""
    import torch
    from ray import tune

    from benchmarks.reference_training import train_reference_model

    torch.set_num_threads(1)
    space = job.space.build_space()
    architecture = space.decode([config.get(decision.name, 0) for decision in space.decisions])
    for accuracy in train_reference_model(architecture, dataset, job.task):
        tune.report({"score": accuracy, "report_time": time.time()})


SYNTHETIC_TRAINABLES = {"empty": run_empty_trial, "import": run_import_trial}


def _create_tuner(trainable, param_space, trial_count, storage_path, **tune_options):
    from ray import tune

    tune_config = tune.TuneConfig(
        metric="score", mode="max", num_samples=trial_count, reuse_actors=True, **tune_options
    )
    run_config = tune.RunConfig(storage_path=storage_path, verbose=0)
    return tune.Tuner(trainable, param_space=param_space, tune_config=tune_config, run_config=run_config)


def _create_training_tuner(raw_job, trial_count, storage_path):
    """Return a tuner that searches the job's space with Optuna's TPE sampler and the ASHA scheduler."""
    from optuna.samplers import TPESampler
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler
    from ray.tune.search.optuna import OptunaSearch

    from archwright.config.loader import load_job

    job = load_job(raw_job).job
    param_space = {}
    for decision in job.space.build_space().decisions:
        value_count = len(decision.values)
        if value_count == 1:
            continue
        if decision.is_ordered:
            param_space[decision.name] = tune.randint(0, value_count)
        else:
            param_space[decision.name] = tune.choice(list(range(value_count)))
    sampler = TPESampler(seed=job.search.seed, n_startup_trials=6, multivariate=True, constant_liar=True)
    return _create_tuner(
        tune.with_parameters(run_training_trial, job=job, dataset=job.task.read_data(job.search.seed)),
        param_space,
        trial_count,
        storage_path,
        search_alg=OptunaSearch(sampler=sampler),
        scheduler=ASHAScheduler(max_t=job.task.epochs, grace_period=1, reduction_factor=2),
        max_concurrent_trials=2,
    )


def _run_experiment(args, temp_directory):
    import ray
    from ray import tune

    ray.init(
        address="local", include_dashboard=False, logging_level="ERROR", log_to_driver=False, _temp_dir=temp_directory
    )
    if args.workload == "training":
        tuner = _create_training_tuner(args.job, args.trial_count, temp_directory)
    else:
        trainable = SYNTHETIC_TRAINABLES[args.workload]
        tuner = _create_tuner(trainable, {"x": tune.uniform(0, 1)}, args.trial_count, temp_directory)
    results = sorted((result.metrics["report_time"], result.metrics["score"]) for result in tuner.fit())
    print(json.dumps(results))
    ray.shutdown()


def main():
    """Run one experiment on a private Ray instance."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=[*SYNTHETIC_TRAINABLES, "training"])
    parser.add_argument("trial_count", type=int)
    parser.add_argument("job", type=json.loads, nargs="?", help="for `training`: a job file's content, as JSON")
    args = parser.parse_args()
    # The path is short because Ray puts Unix sockets under it.
    with tempfile.TemporaryDirectory(prefix="aw", dir="/tmp", ignore_cleanup_errors=True) as temp_directory:
        configure_loopback_only(Path(temp_directory))
        os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"
        _run_experiment(args, temp_directory)


if __name__ == "__main__":
    main()
