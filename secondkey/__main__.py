from secondkey.cli import main

main()
