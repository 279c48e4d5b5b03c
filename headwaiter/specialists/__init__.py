"""Specialists, their tools, and the loop that takes one task as far as it can go.

Start with `loop.py`: it has the loop, and the whole path of one tool call. The rest is

- what users write: `specialist`, `tools`, `signature`, `context`, `knowledge`, `mcp`
- the rules on a call: `use` (its arguments), `approval`, `writes`, `attempts`, `cache`, `outcomes`
- what a model is shown: `mind`, `briefing`, `references`
- how a task ends: `finish`, `evidence`, `streaming`, `progress`
"""
