"""The built-in networks in PyTorch, to time them against and to test them against."""
