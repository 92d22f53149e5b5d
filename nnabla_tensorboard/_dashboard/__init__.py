"""The NNabla tab in TensorBoard."""
