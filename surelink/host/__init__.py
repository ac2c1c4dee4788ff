"""What the host should look like for a gateway, and making it so.

`wanted` is the description. `keeper` compares it with the kernel and repairs the difference, with
`devices`, `routes` and `firewall` to say what follows from it. `causes` names what it cannot mend.
"""

from surelink.host.sysctl import warnings

__all__ = ["warnings"]
