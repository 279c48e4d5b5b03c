"""A scripted model for tests: in the process, or as an OpenAI-compatible server on loopback."""

from headwaiter.testing.asked import Asked
from headwaiter.testing.model import ScriptedModel, ScriptedServer
from headwaiter.testing.replies import call, calls, fail, finish, plan, task

__all__ = ["Asked", "ScriptedModel", "ScriptedServer", "call", "calls", "fail", "finish", "plan", "task"]
