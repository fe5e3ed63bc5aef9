from pgsched.cli.main import main

main()
