from lasear.cli import main

main(prog_name="lasear")
