"""TRACTOR+'s classifier experiments, and the training of the models that ship."""
