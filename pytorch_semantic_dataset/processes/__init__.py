"""Child processes: starting them, talking to them, giving them work, and ending them with their parent."""
