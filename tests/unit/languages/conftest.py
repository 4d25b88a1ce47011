import os
from pathlib import Path

import pytest
from lxml import etree


@pytest.fixture(scope="session")
def jsdl_reference() -> Path:
    if "JSIM_REFERENCE_DIR" not in os.environ:
        pytest.skip("JSIM_REFERENCE_DIR is not set, so OGF's schemas and the JSDL samples are not at hand")
    return Path(os.environ["JSIM_REFERENCE_DIR"]) / "jsdl"


@pytest.fixture(scope="session")
def ogf_schema(jsdl_reference: Path) -> etree.XMLSchema:
    return etree.XMLSchema(etree.parse(jsdl_reference / "schemas" / "all-jsdl.xsd"))
