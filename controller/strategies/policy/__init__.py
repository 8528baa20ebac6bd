"""The LSTM policy, its rewards and its parameter server."""
