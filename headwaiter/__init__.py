"""Headwaiter."""
