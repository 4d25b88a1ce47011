from jsim_provider.cli.main import main

main()
