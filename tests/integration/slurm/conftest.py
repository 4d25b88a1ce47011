import pytest

from support.slurm_sides import Side, plain_environment, with_our_commands


@pytest.fixture
def shell_on(tmp_path):
    """Gives a Side in which a script has Slurm's commands for a server."""
    return lambda server: Side(tmp_path, with_our_commands(server, plain_environment(tmp_path)))


@pytest.fixture
def shell(server, shell_on):
    return shell_on(server)
