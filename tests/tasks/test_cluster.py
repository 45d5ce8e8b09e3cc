import os
import signal

import pytest

import gpulab

GENESIS = gpulab.BITCOIN_BLOCKS[0]


def test_a_cluster_finds_the_smallest_nonce(client):
    for zero_bits in (0, 12, 21):
        target = gpulab.Target.from_zero_bits(zero_bits)
        assert (
            gpulab.search(GENESIS, target, cluster=client).nonce
            == gpulab.search(GENESIS, target).nonce
        )
    assert not gpulab.search(GENESIS, stop=10**5, cluster=client)


def test_a_killed_worker_changes_nothing(client):
    victims = [*client.run(os.getpid).values()][:1]

    def kill(attempts):
        if attempts > 10**7 and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    start = GENESIS.nonce - 2 * 10**8
    found = gpulab.search(GENESIS, start=start, device="cpu", cluster=client, progress=kill)
    assert not victims and len(found.shares) >= 2
    assert (found.nonce, sum(found.shares.values())) == (GENESIS.nonce, 2 * 10**8 + 1)


@pytest.mark.gpu
def test_workers_on_one_host_get_different_devices(client):
    client.wait_for_workers(2)
    names = gpulab.search(GENESIS, stop=10**6, cluster=client).device
    assert names.count("cuda:0") == 1


def test_refusals(client):
    with pytest.raises(TypeError, match="give a dask"):
        gpulab.search(GENESIS, cluster="tcp://127.0.0.1:1")
    with pytest.raises(gpulab.DeviceError, match=r"cannot take part.*no device 'cuda:99'"):
        gpulab.search(GENESIS, cluster=client, device="cuda:99")
