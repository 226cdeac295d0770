from eccrine.cli import main

main()
