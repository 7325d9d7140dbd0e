"""The readers of the files in which a project declares its requirements. Nothing of it is run."""
