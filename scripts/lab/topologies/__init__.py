"""Each module here is one network: `build(network)` lays it out, and `gateways(network, driver)`
returns its gateways, configured but not started."""
