"""The DataStaging element."""

from jsim_provider.batch.transfers import Credential, StagedFile, scheme_of
from jsim_provider.languages.jsdl.section import Section, attribute
from jsim_provider.languages.reading import invalid


def read_staged_file(staging: Section, index: int) -> StagedFile:
    """The transfer that a DataStaging asks for. `index` is its place among the job's."""
    source = staging.section("Source")
    target = staging.section("Target")
    sources = _uris(source, index)
    content = None
    for leaf in staging.all("InlineData"):
        if len(leaf.element) or any(uri and scheme_of(uri) != "inline" for uri in sources):
            raise invalid(leaf.element, "must be text, and cannot go with a Source other than inline:")
        staging.bindings.unbind(("transfers", index, "sources", 0))
        sources = ()
        content = (leaf.element.text or "").encode()
    return StagedFile(
        name=staging.required("FileName", index),
        sources=sources,
        targets=_uris(target, index),
        content=content,
        file_system=staging.value("FilesystemName"),
        creation=staging.value("CreationFlag", index) or "overwrite",
        delete_on_termination=staging.value("DeleteOnTermination"),
        credential=_credential(staging.section("Credential").section("UsernameToken")),
    )


def _uris(end: Section, index: int) -> tuple[str, ...]:
    """A Source or Target with no URI means the client, as the empty URI does."""
    if not end:
        return ()
    return end.values("URI", index) or ("",)


def _credential(token: Section) -> Credential | None:
    if not token:
        return None
    for leaf in token.all("Password"):
        if (attribute(leaf.element, "Type") or "").endswith("Digest"):
            raise invalid(leaf.element, "is a digest, which cannot be used to log in")
    return Credential(token.required("Username"), token.value("Password") or "")
