"""Interrupt an experiment after three trials, restore it, and write the trials of both runs to summary.json."""

import json
import os
import signal
from pathlib import Path

import ray
from ray import tune

from archwright.tune import ArchwrightSearch


def run_trial(config):
    return {"eval": {"loss": config["x"]}, "type_name": config["type"].__name__}


class InterruptCallback(tune.Callback):
    def on_trial_complete(self, iteration, trials, trial, **info):
        marker_path = Path("interrupted")
        if sum(trial.status == "TERMINATED" for trial in trials) >= 3 and not marker_path.exists():
            marker_path.touch()
            os.kill(os.getpid(), signal.SIGUSR1)


def list_trials(results):
    return [[result.config["x"], result.metrics["type_name"]] for result in results if "type_name" in result.metrics]


def main():
    ray.init(address="local", num_cpus=1, include_dashboard=False)
    space = {"x": tune.randint(2, 6), "type": tune.choice([int, float])}
    searcher = ArchwrightSearch(points_to_evaluate=[{"x": 5}])
    tune_config = tune.TuneConfig(
        metric="eval/loss", mode="min", num_samples=20, max_concurrent_trials=2, reuse_actors=True, search_alg=searcher
    )
    run_config = tune.RunConfig(name="experiment", storage_path=str(Path.cwd()), callbacks=[InterruptCallback()])
    interrupted = tune.Tuner(run_trial, param_space=space, tune_config=tune_config, run_config=run_config).fit()
    summary = {"interrupted": list_trials(interrupted)}
    restored = tune.Tuner.restore(str(Path("experiment").resolve()), run_trial, param_space=space).fit()
    summary["restored"] = list_trials(restored)

    warm_started_searcher = ArchwrightSearch("eval/loss", "min", space=space)
    warm_started_searcher.add_evaluated_trials(tune.ExperimentAnalysis(restored.experiment_path), "eval/loss")
    summary["next_suggestion"] = warm_started_searcher.suggest("next")
    Path("summary.json").write_text(json.dumps(summary, default=repr))


if __name__ == "__main__":
    main()
