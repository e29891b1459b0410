"""The one exception family."""


class LasearError(ValueError):
    """Something the user can put right. One line: what was found, what was expected, what to do."""
