from headwaiter.cli.options import Exit as Exit
