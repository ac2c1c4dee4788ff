"""What the host should look like for a gateway: its routes, firewall, sysctls and CPUs."""

from surelink.host.sysctl import warnings

__all__ = ["warnings"]
