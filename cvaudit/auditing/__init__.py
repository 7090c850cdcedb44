"""Running an audit: attacks in, confirmed verdicts out."""
