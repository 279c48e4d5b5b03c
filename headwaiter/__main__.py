from headwaiter.cli import main

main()
