from gameagents.cli.main import main

main()
