"""Progress lines for the person who waits."""


def say(text: str = "") -> None:
    """Print at once, so that the line keeps its place among the output of child processes."""
    print(text, flush=True)
