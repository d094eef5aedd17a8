"""Sources of hidden states, and the features computed from them."""
