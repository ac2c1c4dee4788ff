"""A laptop that changes networks and loses them, under our tunnel or another."""
