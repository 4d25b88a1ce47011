"""What is wrong with a document, and where."""

from jsim_provider.errors import InvalidError


class DocumentError(InvalidError):
    """A job document that cannot be read. `line` and `element` say where, if that is known."""

    def __init__(self, cause: str, line: int | None = None, element: str | None = None) -> None:
        super().__init__(cause, line, element)
        self.cause = cause
        self.line = line
        self.element = element

    def __str__(self) -> str:
        if self.line:
            return f"line {self.line}: {self.cause}"
        return self.cause


class TermError(DocumentError):
    """A fault in one term. In JSDL the term is the element; in JDML it is the `attribute` of an equation."""

    def __init__(self, cause: str, line: int | None, element: str, term: str) -> None:
        super().__init__(cause, line, element)
        self.term = term
        self.args += (term,)  # so that it can be pickled


class UnrecognisedTermError(TermError):
    """The document uses a term that we do not know."""


class InvalidTermError(TermError):
    """A term that we know has the wrong type, value or place, or is missing."""
