"""pyrefly, as a language server, which `auto` asks about code without annotations."""
