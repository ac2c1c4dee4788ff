"""What runs in the guest, as /inside. Its Python has only the modules of python3-minimal."""
