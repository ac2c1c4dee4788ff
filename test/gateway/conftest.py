import pytest

from lab.gateway import site_pair
from lab.topologies import two_sites


@pytest.fixture
def sites(network, driver):
    """Makes the gateways of two sites; takes site_pair's options."""

    def make(wan_offload=False, **options):
        two_sites.build(network, wan_offload)
        return site_pair(network, driver.name, **options)

    return make
