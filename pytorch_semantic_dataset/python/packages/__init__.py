"""Python's packages: what a project requires, what is installed, and which wheels to fetch."""
