"""Real convolutional networks as the thing that is tuned."""
