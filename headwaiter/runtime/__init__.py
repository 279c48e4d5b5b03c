"""Holds runs: admission, claims, subscriptions, and the operations that callers ask for."""
