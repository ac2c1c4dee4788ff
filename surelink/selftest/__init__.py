"""`surelink selftest`: whether this machine hides the LAN's load, with a file's settings."""
