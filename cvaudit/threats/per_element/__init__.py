"""Threats that move each element on its own, by at most eps in the data's units. A file is a threat."""
