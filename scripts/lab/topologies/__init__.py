"""Each module here describes one network, in a function `build(network)`."""
