"""Decides a verdict for each distinct text. Read `worklist` first, and then one of the two ways:

    local       with no model, by a classifier that learns from people's examples
    with_model  by a language model, of whose rows the `cascade` gives as many as it safely can to a
                `student`: a second classifier, which learns from the model's answers

`proposing` finds labels for a file that has none.
"""
