"""A custom module with conditional decisions, compared with a baseline model. It works the same in a notebook."""

from torch import nn

import archwright


def build_model(architecture, channels, classes):
    """Build the network of one architecture, for images with `channels` channels and `classes` classes."""
    width = architecture["width"]
    if architecture["body"] == "dense":
        body = [nn.Flatten(), nn.LazyLinear(width), nn.ReLU(), nn.Dropout(architecture["dropout"])]
    else:
        convolution = nn.Conv2d(channels, width, architecture["kernel"], padding="same")
        body = [convolution, nn.BatchNorm2d(width), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()]
    return nn.Sequential(*body, nn.LazyLinear(classes))


choices = {
    "body": ["dense", "conv"],
    "width": {"low": 8, "high": 128, "log": True},
    "kernel": {"values": [3, 5], "when": {"body": "conv"}},
    "dropout": {"low": 0.0, "high": 0.5, "when": {"body": "dense"}},
    "lr": {"low": 0.003, "high": 0.1, "log": True},
}
result = archwright.run(
    {
        "space": {"kind": "choices", "choices": choices},
        "task": {"kind": "images", "data": "digits", "build": build_model, "epochs": 5},
        "search": {"trials": 12},
        "limits": {"params": 10_000},
        "baselines": [{"body": "dense", "width": 12, "dropout": 0.2, "lr": 0.01}],
    }
)
[baseline] = [trial for trial in result.trials if trial.baseline]
print(result.best.architecture, f"is better than the baseline by {result.best.score - baseline.score:.3f}")
archwright.export(result.name, "model")
