from bisectrix.cli import main

main()
