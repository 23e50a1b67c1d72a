"""Numbers as people read them."""


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "episode"), counted(1200, "frame")
    ('1 episode', '1,200 frames')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    """
    >>> duration(4.25), duration(95), duration(7380)
    ('4.2 s', '1 min 35 s', '2 h 3 min')
    """
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60:,} h {minutes % 60} min"


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."


def first_line(message: str) -> str:
    """What fits in a table, of a message that may go on with a list."""
    return message.partition("\n")[0]
