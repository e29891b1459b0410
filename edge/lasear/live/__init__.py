"""A live run: the deciding loop and what it talks to. `session.run` puts them together."""
