from dprov_analyzer.cli import main

main()
