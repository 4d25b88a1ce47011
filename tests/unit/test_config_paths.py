"""Paths in the configuration."""

from pathlib import Path

from jsim_provider.config import load_config

TEXT = """
server = { certificate = "tls/cert.pem", key = "/etc/key.pem" }
cim.providers = ["acme/registration.toml"]
confinement.criu = "criu-4"
staging.sandboxes = "sandboxes"
hosts.ssh.a = { key = "~/key", folder = "jobs", accounts.ann.key = "keys/ann" }
hosts.servers.hq = { url = "https://hq.example.org", accounts.ann.password_file = "hq-ann" }
"""


def test_relative_paths_start_at_the_file_s_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "etc").mkdir()
    (folder / "jsim.toml").write_text(TEXT)
    monkeypatch.chdir(tmp_path)
    config = load_config(Path("etc/jsim.toml"))
    host = config.hosts.ssh["a"]
    assert (config.server.certificate, config.server.key) == (f"{folder}/tls/cert.pem", "/etc/key.pem")
    assert config.cim.providers == (f"{folder}/acme/registration.toml",)
    assert config.staging.sandboxes == f"{folder}/sandboxes"
    assert config.hosts.servers["hq"].accounts["ann"].password_file == f"{folder}/hq-ann"
    assert (host.key, host.accounts["ann"].key) == (f"{Path.home()}/key", f"{folder}/keys/ann")
    assert (host.folder, config.confinement.criu) == ("jobs", "criu-4")
