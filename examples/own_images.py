"""Search on a directory of images, and export an ONNX file. The default images are scikit-learn's digits."""

import sys
from pathlib import Path

from PIL import Image
from sklearn.datasets import load_digits

import archwright


def write_digit_images(image_directory):
    """Save the digits as PNG files, in a subdirectory for each class."""
    digits = load_digits()
    for index, (pixels, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        class_directory = image_directory / str(label)
        class_directory.mkdir(parents=True, exist_ok=True)
        image = Image.fromarray((pixels * 15).astype("uint8"))  # Scales 0..16 to 0..240.
        image.save(class_directory / f"{index}.png")


if len(sys.argv) > 1:
    image_directory = Path(sys.argv[1])
else:
    image_directory = Path("images")
    write_digit_images(image_directory)

job_file = archwright.init(image_directory, "images.yaml", params=50_000)
job_name = archwright.run(job_file, set={"search.trials": 4, "task.epochs": 3}).name
finalists = archwright.train(job_name, top=2).finalists
archwright.export(job_name, "model")
archwright.report(job_name, "report.html")
# Only the best finalist is evaluated on the test split.
[best_finalist] = [row for row in finalists.rows if row.test_score is not None]
print("test score:", best_finalist.test_score)
