"""Copies of a model, rewritten from its traced graph to give input gradients fast. They only steer attacks."""
