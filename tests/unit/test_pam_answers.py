"""Only python-pam's plain yes lets a user in."""

import pytest

from jsim_provider.server.authentication import _ask_pam

pam = pytest.importorskip("pam")


@pytest.mark.parametrize(("answer", "is_accepted"), [(True, True), (False, False), (pam.PAM_AUTH_ERR, False)])
def test_a_failure_code_as_version_2_0_0_gives_it_is_no_success(monkeypatch, answer, is_accepted):
    monkeypatch.setattr(pam.PamAuthenticator, "authenticate", lambda *_, **__: answer)
    assert _ask_pam("login", "ada", "guess") is is_accepted
