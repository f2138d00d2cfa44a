"""What can go wrong between a value and its bytes."""


class UnstorableValue(TypeError):
    """A value, or something inside it, cannot be written to a database or a file."""

    def __init__(self, type_name: str, where: str, reason: str, remedy: str) -> None:
        place = f" at value{where}" if where else ""
        super().__init__(f"The {type_name}{place} cannot be stored: {reason}. {remedy}")
        self.type_name = type_name
        self.where = where
        """The way from the value to the culprit, such as `['rows'][2].client`; or empty."""
        self.reason = reason
        self.remedy = remedy

    def inside(self, step: str) -> "UnstorableValue":
        """Return the same fault as seen from one container further out."""
        return UnstorableValue(self.type_name, step + self.where, self.reason, self.remedy)

    def __reduce__(self) -> tuple[object, ...]:
        parts = self.type_name, self.where, self.reason, self.remedy
        return UnstorableValue, parts, vars(self) | {"args": self.args}


class DamagedValue(ValueError):
    """Stored bytes are not the encoding of any value."""


class Refusal(Exception):
    """The value at hand has no encoding. The writer adds its type and its place."""

    def __init__(self, reason: str, remedy: str) -> None:
        self.reason = reason
        self.remedy = remedy


class ShapeRefusal(Refusal):
    """The fault lies with the whole value: it is cyclic, too deep or too large."""


class Unavailable(Exception):
    """The data is sound, but this process lacks what it takes to rebuild the value."""
