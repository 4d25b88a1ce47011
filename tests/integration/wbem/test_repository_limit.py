"""The bound on the repository's size, scaled down in a server inside the test's process."""

from contextlib import closing

import pytest
import pywbem
from pywbem import CIMClass, CIMInstance, CIMProperty, CIMQualifierDeclaration

from jsim_provider.mock.backing import Backing
from jsim_provider.repository import storage
from jsim_provider.state_folder import StateFolder

MIB = 1024**2
NOTE = "class Site_Note { [Key] string Name; string Text; };"


def note(name, size):
    return CIMInstance("Site_Note", {"Name": name, "Text": "x" * size})


def test_what_would_overfill_the_repository_is_refused_and_changes_nothing(tmp_path, monkeypatch):
    assert storage.MAX_BYTES == 256 * MIB
    monkeypatch.setattr(storage, "MAX_BYTES", MIB)
    folder = StateFolder(tmp_path / "state")
    with closing(Backing(folder, None)) as backing:
        conn = backing.connection("localhost")
        pywbem.MOFCompiler(conn, log_func=None).compile_string(NOTE, "root/cimv2")
        large = conn.CreateInstance(note("large", MIB - 10_000))
        small = conn.GetInstance(conn.CreateInstance(note("small", 1)))

    with closing(Backing(folder, None)) as backing:  # a restart counts what is stored
        conn = backing.connection("localhost")
        before = conn.GetClass("Site_Note"), conn.EnumerateInstances("Site_Note")
        text = "x" * 20_000
        small["Text"] = text
        wider = conn.GetClass("Site_Note")
        wider.properties["More"] = CIMProperty("More", text[:4000])  # it fits once, but not in each instance too
        for change, argument in [
            (conn.CreateInstance, note("more", 20_000)),
            (conn.ModifyInstance, small),
            (conn.CreateClass, CIMClass("Site_Other", [CIMProperty("Text", text)])),
            (conn.ModifyClass, wider),
            (conn.SetQualifier, CIMQualifierDeclaration("Long", "string", text, scopes={"CLASS": True})),
        ]:
            with pytest.raises(pywbem.CIMError, match="at most 1 MiB") as caught:
                change(argument)
            assert caught.value.status_code == pywbem.CIM_ERR_FAILED
        assert (conn.GetClass("Site_Note"), conn.EnumerateInstances("Site_Note")) == before
        assert "Site_Other" not in conn.EnumerateClassNames()

        conn.DeleteInstance(large)
        conn.ModifyInstance(small)
        assert conn.GetInstance(small.path)["Text"] == text
