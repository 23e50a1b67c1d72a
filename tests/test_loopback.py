"""The tests' own servers."""

from tests.support.loopback import LoopbackServer


def test_no_server_gets_the_address_of_an_earlier_one():
    # Left to the kernel, some of this many would almost surely share a port.
    endpoints = []
    for _ in range(600):
        server = LoopbackServer()
        server.server_close()
        endpoints.append(server.endpoint)
    assert len(set(endpoints)) == len(endpoints)
