import pickle
import subprocess
import sys

import pytest
from unit.languages.documents import jdml, jsdl, spec_of, string, tags

from jsim_provider.languages.document import LARGEST_DOCUMENT, read_document
from jsim_provider.languages.errors import DocumentError, InvalidTermError

ACCENTED = {"JSDL": jsdl(program=tags(Output="café")), "JDML": jdml(string("StdOutput", "café"))}


@pytest.mark.parametrize("language", ACCENTED)
@pytest.mark.parametrize(
    ("declared", "codec"),
    [("UTF-8", "utf-8-sig"), ("ISO-8859-1", "latin-1"), ("UTF-16", "utf-16"), ("UTF-16", "utf-16-be")],
)
def test_encoding_line_ends_and_padding_do_not_change_the_job(language, declared, codec):
    body = ACCENTED[language].replace("><", ">\r\n<").replace("café", "\r\n  caf<!-- x -->é\t")
    text = f'<?xml version="1.0" encoding="{declared}"?>\r\n{body}'
    for data in (text.encode(codec), text, "\ufeff" + text):
        document = read_document(data)
        assert (document.language, document.count, document.warnings) == (language, 1, ())
        assert document.spec == spec_of(ACCENTED[language])
        assert document.spec.stdout == "café".encode()


@pytest.mark.parametrize(
    ("data", "cause", "line"),
    [
        (b"", "neither XML nor a script", 1),
        (b"\necho hello", "neither XML nor a script", 1),
        (b"<a>\n<b>\n</a>", "not well-formed", 3),
        (b"<a>\n\xe9</a>", "not well-formed", 2),
        ("<a>\ud800</a>", "not well-formed", 1),
        (b"<a>" * 300 + b"</a>" * 300, "depth", 1),
        (b"\n<html/>", "html is neither", 2),
        (b'<JobDefinition xmlns="urn:other"/>', "namespace urn:other", 1),
        (b"<JobDefinition/>", "JobDescription is missing", 1),
        (jsdl("<x:a/>" * 1001), "more than 1,000 warnings", 1),
    ],
    ids=range(10),
)
def test_refusals_give_the_line(data, cause, line):
    with pytest.raises(DocumentError, match=cause) as caught:
        read_document(data)
    assert caught.value.line == line


def test_size_is_limited():
    document = jsdl().ljust(LARGEST_DOCUMENT)
    assert spec_of(document).executable == b"echo"
    with pytest.raises(DocumentError, match="larger than 8 MiB"):
        read_document(document + " ")


def test_entities_are_neither_expanded_nor_fetched(tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("<unbalanced")  # loading it would give another error
    for definition in ('"text"', f'SYSTEM "{secret.as_uri()}"'):
        with pytest.raises(DocumentError, match="DOCTYPE or entities"):
            read_document(f"<!DOCTYPE a [<!ENTITY e {definition}>]>" + jsdl(program=tags(Argument="&e;")))


def test_a_term_error_has_line_element_and_term():
    with pytest.raises(InvalidTermError) as caught:
        read_document(jsdl(program="\n\n" + tags(WallTimeLimit="soon")))
    error = pickle.loads(pickle.dumps(caught.value))  # as from a worker process
    assert (error.line, error.element, error.term) == (3, "WallTimeLimit", "WallTimeLimit")
    assert str(error) == "line 3: WallTimeLimit must be a whole number, not 'soon'"


def test_the_spec_imports_no_xml_library():
    code = "import sys, jsim_provider.batch.spec; sys.exit('lxml' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
