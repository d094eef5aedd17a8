"""Detector scores, neurons, verdicts and the atlas."""
