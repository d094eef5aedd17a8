"""Parsers for each file format. Every cell is read as text."""
