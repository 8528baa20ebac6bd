"""The `images` task: image classification."""
