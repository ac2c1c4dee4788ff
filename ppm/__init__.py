"""The Path-Performance Monitor. Everything here reaches a router through its handlers."""
