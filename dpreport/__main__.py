from dpreport.cli import main

main()
