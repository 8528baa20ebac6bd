"""An ordinary Ray Tune script. The one changed line is `search_alg`."""

import ray
from ray import tune
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

from archwright.tune import ArchwrightSearch


def evaluate_svm(config):
    """Return the cross-validated accuracy of one configuration on scikit-learn's digits."""
    images, labels = load_digits(return_X_y=True)
    fold_accuracies = cross_val_score(SVC(**config["svm"]), images, labels, cv=config["folds"])
    return {"accuracy": fold_accuracies.mean()}


param_space = {
    "svm": {
        "C": tune.loguniform(0.01, 100),
        "gamma": tune.loguniform(1e-5, 0.1),
        "kernel": tune.choice(["rbf", "poly"]),
    },
    "folds": 3,
}
ray.init(address="local", include_dashboard=False)
tune_config = tune.TuneConfig(
    metric="accuracy",
    mode="max",
    num_samples=12,
    reuse_actors=True,
    max_concurrent_trials=2,
    search_alg=ArchwrightSearch(),
)
results = tune.Tuner(evaluate_svm, param_space=param_space, tune_config=tune_config).fit()
best_result = results.get_best_result()
print(best_result.config, "accuracy:", best_result.metrics["accuracy"])
