from pymethis.cli.main import main

main()
