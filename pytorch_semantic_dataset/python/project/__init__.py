"""Python code on the disk: which files are Python, how they are decoded, and where imports start."""
