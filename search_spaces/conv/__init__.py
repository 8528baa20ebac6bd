"""The space of convolutional networks with skip connections."""
