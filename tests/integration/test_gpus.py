"""Who holds which GPU, by every route."""

import base64
import re
from urllib.request import Request, urlopen


def test_everyone_sees_who_holds_which_gpu(start_server):
    server = start_server(config='[resources]\ngpus = [0, 1, "GPU-f3"]')
    client, owner = server.client, server.address.user
    first = client.submit(["sleep", "600"], resources=["gpu=1"]).id
    second = server.shell("echo $CUDA_VISIBLE_DEVICES; sleep 600", resources=["gpu=2"])
    assert server.first_output(second) == b"1,GPU-f3\n"
    client.cancel(first)
    assert server.finished(first).gpus is None

    status = re.findall(r"^GPU (\S+): +(.*)", server.jsim("status").stdout, re.MULTILINE)
    assert status == [("0", "free"), ("1", f"{owner}, job {second}"), ("GPU-f3", f"{owner}, job {second}")]
    assert re.search(r"^GPUs: +1, GPU-f3$", server.jsim("show", second).stdout, re.MULTILINE)

    server.stop()
    server.start()
    token = server.client.add_account("onlooker", "viewer")
    assert server.client_as("onlooker", token).job(second).gpus == ["1", "GPU-f3"]
    (service,) = server.wbem("onlooker", token).EnumerateInstances("JSIM_BatchService")
    assert (service["GPUJobIDs"], service["GPUOwners"]) == (["", second, second], ["", owner, owner])
    login = base64.b64encode(f"onlooker:{token}".encode()).decode()
    with urlopen(Request(f"{server.address.url}/metrics", headers={"Authorization": f"Basic {login}"})) as scraped:
        metrics = scraped.read().decode().splitlines()
    assert 'jsim_gpu_held{gpu="0",job_id="",owner=""} 0.0' in metrics
    assert f'jsim_gpu_held{{gpu="1",job_id="{second}",owner="{owner}"}} 1.0' in metrics
