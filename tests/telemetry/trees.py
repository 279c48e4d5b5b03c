"""Spans as an indented outline, whatever they were read from."""

from collections import defaultdict


def outline(spans, root=None):
    """From (id, parent, name). It fails unless they are one whole tree. Siblings are sorted."""
    spans = list(spans)
    assert len({id for id, _, _ in spans}) == len(spans), "a span was exported twice"
    children = defaultdict(list)
    for id, parent, name in spans:
        children[parent].append((id, name))

    def lines(parent):
        branches = ([name, *(f"  {line}" for line in lines(id))] for id, name in children[parent])
        return [line for branch in sorted(branches) for line in branch]

    assert len(children[root]) == 1, "there is not exactly one root"
    assert len(lines(root)) == len(spans), "a span is missing its parent"
    return lines(root)


WHOLE_RUN = """\
invoke_workflow shop
  invoke_agent billing
    chat scripted
    wait_for_person approval
  invoke_agent orders
    chat scripted
    chat scripted
    execute_tool get_order
      query for get_order
  plan
    chat scripted
  resume shop
    invoke_agent billing
      chat scripted
      execute_tool refund
        query for refund
    write_up
      chat scripted""".splitlines()
