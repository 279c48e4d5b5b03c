from headwaiter.cli import main

main(prog_name="headwaiter")
