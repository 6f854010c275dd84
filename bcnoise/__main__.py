from bcnoise.cli import run_program

run_program()
