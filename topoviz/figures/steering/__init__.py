"""Steering rates, sweep grids and retrieved neighbours."""
