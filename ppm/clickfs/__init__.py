"""A router's handlers as files: the client of such a folder, and the mount that serves one."""

from ppm.clickfs.client import ABANDON_IOCTL, RAW_IOCTL, ROUTER_DOWN, ClickFs, connect

__all__ = ["ABANDON_IOCTL", "RAW_IOCTL", "ROUTER_DOWN", "ClickFs", "connect"]
