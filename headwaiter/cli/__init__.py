"""The `headwaiter` command. Start with program.py, which says where each subcommand lives.

The commands share interrupts.py (Ctrl-C), teams.py and stored.py (a team and a database), screen.py (safe
printing), picture.py and account.py (a run as a tree and in words), and attending.py (a run as it happens).
"""

from headwaiter.cli import interrupts


def main() -> None:
    interrupts.listen()
    # Only now, so that Ctrl-C is heard during the imports too.
    from headwaiter.cli.program import program

    program(prog_name="headwaiter")
