"""Fits that run in a background process."""
