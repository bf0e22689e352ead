"""The errors and warnings that pymethis addresses to its users."""


class PymethisError(ValueError):
    """Something the user can mend; the message names the cause and the remedy."""


class PymethisWarning(UserWarning):
    """The analysis went on, but there is something to know before trusting it."""
