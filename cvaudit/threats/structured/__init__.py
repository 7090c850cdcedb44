"""Threats that turn all elements together, by at most some degrees. A file is a threat."""
