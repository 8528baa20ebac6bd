"""The part of a third-party task that needs torch. `task_plugins.py` imports it only when a model is built."""

import torch

from archwright.workers.tasks.supervised import SupervisedTask


class SignalTask(SupervisedTask):
    """A new modality, which needs only its augmentation."""

    def augment_examples(self, examples):
        return examples + self.settings.noise * torch.randn_like(examples)
