"""Jobs that would use up the server's disk or its descriptors, or lose their directory."""

from collections import Counter

from support import eventually, is_alive, program, until_exists


def test_a_flood_of_output_ends_its_job_even_while_no_server_runs(start_server, tmp_path):
    server = start_server(config='[jobs]\nmax_output = "1M"')
    within = server.shell("head -c 1048576 /dev/zero; sleep 0.1")
    flood = server.shell(f"trap '' TERM; echo $$; {until_exists(tmp_path / 'go')}; yes >&2 & yes")
    pid = int(server.first_output(flood))
    server.kill()
    (tmp_path / "go").touch()
    eventually(lambda: not is_alive(pid))
    ended = server.start().finished(flood)
    assert ended.state == "failed"
    assert "output limit of 1" in ended.status
    assert 1 << 20 < sum(len(server.client.output(flood, stream)) for stream in ("stdout", "stderr")) < 2 << 20
    assert server.finished(within).state == "succeeded"


def test_5000_jobs_fail_at_once_with_512_descriptors(start_server, tmp_path):
    server = start_server(slots=5000, prefix=[program("prlimit"), "--nofile=512"])
    array = server.shell(f"echo $JSIM_JOB_ID >> {tmp_path}/ledger; exit 3", array="1-5000")
    with server.client_as(*server.address[1:3]) as newcomer:
        assert newcomer.wait(array, timeout=150) == (5000, 0, 5000)
    jobs = server.client.jobs(fields=("id", "exit_code", "attempts"))
    assert Counter((job.exit_code, job.attempts) for job in jobs) == {(3, 1): 5000}
    assert Counter((tmp_path / "ledger").read_text().split()) == {job.id: 1 for job in jobs}
    assert "Too many open files" not in server.log.read_text()


def test_a_job_whose_directory_has_vanished_says_so(server, tmp_path):
    (directory := tmp_path / "gone").mkdir()
    job = server.shell("true", working_directory=directory, hold=True)
    directory.rmdir()
    server.client.release(job)
    assert f"working directory {directory}: No such file" in server.finished(job).status
