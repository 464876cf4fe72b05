"""The one error that the lab raises."""


class LabError(Exception):
    """A failure with its cause and, where one is known, its remedy."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause}\nRemedy: {remedy}" if remedy else cause)
        self.cause = cause
        self.remedy = remedy
