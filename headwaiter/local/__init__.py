"""The planner and the specialist that need no language model. They match and extract; they do not read."""

from headwaiter.local.planner import LocalTier

__all__ = ["LocalTier"]
