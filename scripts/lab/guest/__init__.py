"""Debian's Linux with IP-TFS and strongSwan 6, under QEMU, as a peer. See docs/interop.md."""
