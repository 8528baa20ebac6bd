"""Image augmentation on the training device."""

import torch
from torch import Tensor


def augment_images(images: Tensor, max_translation: int, *, should_flip: bool) -> Tensor:
    """Randomly translate and flip each image independently, with one gather for the whole batch.

    Args:
        images: A batch with shape (count, height, width, channels).
        max_translation: The largest offset along each axis, in pixels. Edge pixels fill the uncovered area.
        should_flip: Whether to flip each image horizontally with probability 0.5.
    """
    if max_translation == 0 and not should_flip:
        return images
    image_count, height, width, _ = images.shape
    device = images.device

    # The source row and column of each output pixel, with shapes (count, height) and (count, width).
    offsets = torch.randint(-max_translation, max_translation + 1, (2, image_count, 1), device=device)
    row_offsets = offsets[0]
    column_offsets = offsets[1]
    rows = (torch.arange(height, device=device) + row_offsets).clamp(0, height - 1)
    columns = (torch.arange(width, device=device) + column_offsets).clamp(0, width - 1)
    if should_flip:
        is_flipped = torch.rand(image_count, 1, device=device) < 0.5
        columns = torch.where(is_flipped, columns.flip(1), columns)

    # Convert each (image, row, column) to an index into the flattened pixels of the whole batch.
    batch_rows = rows + height * torch.arange(image_count, device=device)[:, None]
    pixel_indices = width * batch_rows[:, :, None] + columns[:, None, :]
    return images.flatten(0, 2).index_select(0, pixel_indices.flatten()).view(images.shape)
