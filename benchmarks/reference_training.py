"""The reference loop for image classification, written in the style of PyTorch's tutorials."""

import torch
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

from benchmarks.reference_models import ReferenceConvNetwork

LEARNING_RATE = 0.3  # On `conv_training.SMALL_SPACE`, the accuracy is higher than at 0.1 and the same as at 0.6.

_WARMUP_FRACTION = 0.1
_MAX_SHIFT_PIXELS = 2
# Loader processes are forked, as in a plain script. Spawned processes would import torch again for each trial.
_GPU_LOADER_OPTIONS = {
    "num_workers": 4,
    "persistent_workers": True,
    "pin_memory": True,
    "multiprocessing_context": "fork",
}


class ImageSplit(Dataset):
    """One split of an Archwright image dataset, standardized and optionally augmented one example at a time."""

    def __init__(self, dataset, split, *, augment=False):
        indices = dataset.arrays[split]
        self.pixels = torch.tensor(dataset.arrays["pixels"][indices])
        self.labels = dataset.arrays["labels"][indices].tolist()
        self.mean = torch.tensor(dataset.metadata.mean).view(-1, 1, 1)
        self.std = torch.tensor(dataset.metadata.std).view(-1, 1, 1)
        self.augment = augment

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        image = self.pixels[index].permute(2, 0, 1).contiguous().float()
        image = (image - self.mean) / self.std
        if self.augment:
            image = _augment_image(image)
        return image, self.labels[index]


def _augment_image(image):
    _, height, width = image.shape
    top, left = torch.randint(2 * _MAX_SHIFT_PIXELS + 1, (2,)).tolist()
    padded_image = functional.pad(image, (_MAX_SHIFT_PIXELS,) * 4)  # All four sides.
    cropped_image = padded_image[:, top : top + height, left : left + width]
    if torch.rand(1) < 0.5:
        return cropped_image.flip(2)
    return cropped_image


def train_reference_model(architecture, dataset, settings, device="cpu"):
    """Train a network with Nesterov momentum, under Archwright's default learning-rate schedule.

    On a GPU it uses bfloat16 autocast, the channels-last memory format and four `DataLoader` processes.

    Args:
        architecture: An architecture of the `conv` space.
        dataset: The result of `settings.read_data`.
        settings: The `ImagesSettings` whose `batch_size` and `epochs` to use.
        device: `cpu` or `cuda`.

    Yields:
        The validation accuracy after each epoch.
    """
    is_cuda = device == "cuda"
    loader_options = _GPU_LOADER_OPTIONS if is_cuda else {}
    memory_format = torch.channels_last if is_cuda else torch.preserve_format
    train_split = ImageSplit(dataset, "train", augment=True)
    valid_split = ImageSplit(dataset, "valid")
    train_loader = DataLoader(train_split, settings.batch_size, shuffle=True, drop_last=True, **loader_options)
    valid_loader = DataLoader(valid_split, settings.batch_size, **loader_options)
    model = ReferenceConvNetwork(architecture, dataset.metadata.shape[0], len(dataset.metadata.classes))
    model.to(device, memory_format=memory_format)
    optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE, momentum=0.9, weight_decay=1e-4, nesterov=True)
    scheduler = _create_scheduler(optimizer, settings.epochs * len(train_loader))

    def compute_logits(images):
        with torch.autocast(device, torch.bfloat16, enabled=is_cuda):
            return model(images.to(device, non_blocking=True, memory_format=memory_format)).float()

    for _ in range(settings.epochs):
        model.train()
        for images, labels in train_loader:
            optimizer.zero_grad()
            loss = functional.cross_entropy(compute_logits(images), labels.to(device, non_blocking=True))
            loss.backward()
            optimizer.step()
            scheduler.step()
        model.eval()
        correct_count = 0
        with torch.no_grad():
            for images, labels in valid_loader:
                predictions = compute_logits(images).argmax(1).cpu()
                correct_count += (predictions == labels).sum().item()
        yield correct_count / len(valid_split)


def _create_scheduler(optimizer, total_steps):
    def compute_lr_multiplier(step):
        warmup_multiplier = (step + 1) / (_WARMUP_FRACTION * total_steps)
        decay_multiplier = (total_steps - step) / ((1 - _WARMUP_FRACTION) * total_steps)
        return min(warmup_multiplier, decay_multiplier, 1)

    return torch.optim.lr_scheduler.LambdaLR(optimizer, compute_lr_multiplier)
