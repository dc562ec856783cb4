from pyagent_patterns.cli import main

main(prog_name="pyagent")
