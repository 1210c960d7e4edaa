"""Types, sizes, terms, and what reads them: printer, parser, normaliser and interpreter."""
