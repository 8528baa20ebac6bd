"""The search methods that the benchmarks compare, all with the `ask` and `tell` interface of `Searcher`."""

import itertools
import warnings
from pathlib import Path

from threadpoolctl import threadpool_limits

from archwright import Searcher

METHODS = ("guided", "optuna-gp", "optuna-tpe", "evolution", "reinforce", "random")
OPTUNA_METHODS = ("optuna-gp", "optuna-tpe")

_ABLATIONS_PATH = Path(__file__).with_name("ablations.py")
ABLATIONS = {
    "lstm-only": f"{_ABLATIONS_PATH}:LstmOnlyStrategy",
    "mutation-only": f"{_ABLATIONS_PATH}:MutationOnlyStrategy",
}

_MAX_CONSECUTIVE_DUPLICATES = 20


class OptunaSearcher:
    """An Optuna sampler that maximizes. Numeric decisions are ordinal, and a duplicate is not counted as a trial.

    Args:
        space: The `space` argument of `Searcher`.
        method: One of `OPTUNA_METHODS`.
        seed: Seeds the sampler.
        is_noisy: Whether the Gaussian-process sampler is to model observation noise.
    """

    def __init__(self, space, method, seed, *, is_noisy):
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        warnings.simplefilter("ignore")
        threadpool_limits(1)
        if method == "optuna-tpe":
            sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True, constant_liar=True)
        else:
            sampler = optuna.samplers.GPSampler(seed=seed, n_startup_trials=4, deterministic_objective=not is_noisy)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._random_searcher = Searcher(space, "random", seed, goal="max")
        self._space = self._random_searcher.space
        self._score_by_tokens = {}
        self._pending_trials_by_tokens = {}

    def ask(self, count):
        """Return `count` architectures that have not been returned before."""
        return [self._suggest_unseen_architecture() for _ in range(count)]

    def tell(self, architecture, score):
        """Report `score` for every Optuna trial that suggested `architecture`."""
        tokens = self._space.encode(architecture)
        self._score_by_tokens[tokens] = score
        for trial in self._pending_trials_by_tokens.pop(tokens):
            self._study.tell(trial, score)

    def _suggest_unseen_architecture(self):
        for duplicate_count in itertools.count():
            if duplicate_count >= _MAX_CONSECUTIVE_DUPLICATES:
                self._enqueue_random_trial()
            trial = self._study.ask()
            tokens = tuple(_suggest_token(trial, decision) for decision in self._space.decisions)
            if tokens in self._score_by_tokens:
                self._study.tell(trial, self._score_by_tokens[tokens])
            elif tokens in self._pending_trials_by_tokens:
                self._pending_trials_by_tokens[tokens].append(trial)
            else:
                break
        self._pending_trials_by_tokens[tokens] = [trial]
        return self._space.decode(tokens)

    def _enqueue_random_trial(self):
        [architecture] = self._random_searcher.ask(1)
        names = [decision.name for decision in self._space.decisions]
        self._study.enqueue_trial(dict(zip(names, self._space.encode(architecture), strict=True)))


def _suggest_token(trial, decision):
    if decision.is_ordered:
        return trial.suggest_int(decision.name, 0, len(decision.values) - 1)
    return trial.suggest_categorical(decision.name, range(len(decision.values)))


def create_searcher(method, space, seed, *, is_noisy=False):
    """Return a searcher that maximizes.

    Args:
        method: A name in `METHODS` or `ABLATIONS`.
        space: The `space` argument of `Searcher`.
        seed: Seeds the search.
        is_noisy: Whether the scores will be noisy. Only Optuna's Gaussian-process sampler uses this.
    """
    if method in OPTUNA_METHODS:
        return OptunaSearcher(space, method, seed, is_noisy=is_noisy)
    return Searcher(space, ABLATIONS.get(method, method), seed, goal="max")
