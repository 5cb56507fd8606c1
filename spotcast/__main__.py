from spotcast.cli.main import main

main()
