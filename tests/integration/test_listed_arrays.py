"""An array that is given as a list, from the command line to its jobs."""


def test_each_listed_index_runs_and_can_be_searched_for(server):
    command = ["sh", "-c", "echo $JSIM_ARRAY_INDEX"]
    ids = server.jsim("submit", "-n", "listed", "--array", "22-26:2,7,3%2", "--", *command).stdout.split()
    assert [server.finished(job).name for job in ids] == [f"listed[{index}]" for index in (3, 7, 22, 24, 26)]
    assert [server.client.output(job) for job in ids] == [b"3\n", b"7\n", b"22\n", b"24\n", b"26\n"]
    assert "array 3,7,22-26:2%2" in server.client.job(ids[0]).scheduling
    query = "SELECT JobID FROM JSIM_BatchJob WHERE Name = 'listed[24]'"
    assert [job["JobID"] for job in server.wbem().ExecQuery("DMTF:CQL", query)] == [ids[3]]
