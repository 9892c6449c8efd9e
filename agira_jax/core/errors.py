"""The error that a user can put right."""


class UserError(ValueError):
    """Bad input or settings. The message names the cause and says what to do."""
