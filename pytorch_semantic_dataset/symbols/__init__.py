"""What an analysis gives, in a form that knows no language. Rows and stores are made from this alone."""
