from cvaudit.cli.app import main

main()
