"""Plain IP, and the tunnels of Avramopoulos et al., between two sites."""
