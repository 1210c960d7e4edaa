"""Programs inside other frameworks, each of which is imported only when it is used."""
