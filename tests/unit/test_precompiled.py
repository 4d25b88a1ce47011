"""A kept schema is used only while it is whole and its sources are the same."""

import pytest

from jsim_provider.cim.mof_compiler import compile_schema
from jsim_provider.cim.precompiled import precompiled

MOF = "Qualifier Key : boolean = false, Scope(property); class {} {{ [Key] string Name; }};"


@pytest.fixture
def mof(tmp_path):
    path = tmp_path / "site.mof"
    path.write_text(MOF.format("Site_One"))
    return path


def load(mof, kept):
    """The classes, and whether they had to be compiled."""
    compilations = []

    def compile_it():
        compilations.append(mof)
        return compile_schema([mof])

    return list(precompiled([mof], compile_it, kept).classes), bool(compilations)


def test_it_is_compiled_again_only_when_a_source_has_changed(mof, tmp_path):
    kept = tmp_path / "kept"
    assert [load(mof, kept), load(mof, kept)] == [(["site_one"], True), (["site_one"], False)]
    mof.write_text(MOF.format("Site_Two"))
    assert [load(mof, kept), load(mof, kept)] == [(["site_two"], True), (["site_two"], False)]


@pytest.mark.parametrize("length", [0, 32, -1])
def test_a_torn_file_is_made_again(mof, tmp_path, length):
    kept = tmp_path / "kept"
    load(mof, kept)
    kept.write_bytes(kept.read_bytes()[:length])
    assert [load(mof, kept), load(mof, kept)] == [(["site_one"], True), (["site_one"], False)]


def test_it_does_without_a_place_to_keep_it(mof, tmp_path):
    assert load(mof, tmp_path / "absent/kept") == (["site_one"], True)
