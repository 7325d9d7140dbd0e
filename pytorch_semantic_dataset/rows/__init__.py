"""Tokenize files, cut them into rows, and align symbols with tokens."""
