"""Code that only reproduces the two papers or rebuilds the shipped models."""
