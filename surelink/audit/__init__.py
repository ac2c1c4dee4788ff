"""What an observer learns from a capture of a tunnel."""
