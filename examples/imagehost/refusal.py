"""What a visitor is told."""


class Refusal(Exception):
    """Something that the visitor can put right. Its text is shown."""
