"""Turn programming problems (TACO, APPS) into rows of a prompt and a solution.

`pretokenize.py` drives these steps:

    readers.py    finds and reads the training problems, or downloads TACO's
    prompts.py    makes a prompt and its solutions of each record
    encode.py     tokenizes them
    semantics.py  gives each solution a semantic stream, if that was asked for
    output.py     saves the rows, which `problem_rows.py` opens again

Only `migrate.py` knows what earlier releases wrote.
"""
