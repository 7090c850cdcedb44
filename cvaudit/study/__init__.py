"""The paper's study on any dataset: train its networks, audit each, and compare them."""
