"""The demo: simulated scans, and a pair of networks trained on them."""
