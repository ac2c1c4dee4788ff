"""The Path-Performance Monitor. Everything here reaches a router through its handlers."""

from ppm import compat

compat.install()
