"""Programming problems (TACO, APPS) as prompt-and-solution rows."""
