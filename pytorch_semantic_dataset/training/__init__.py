"""Pack, collate, train, evaluate and complete."""
