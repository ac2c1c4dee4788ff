"""The processes of a running gateway, and the commands that start and steer them."""
