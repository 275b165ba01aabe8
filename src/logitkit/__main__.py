from logitkit.cli.commands import main

main()
