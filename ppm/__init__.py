"""The Path-Performance Monitor's side of a router: everything here works through handlers."""
