from dpreport.commands.cli import main

main()
