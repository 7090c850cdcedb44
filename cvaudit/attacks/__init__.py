"""Attacks: one loop, its optimisers, and the search for each sample's break level."""
