"""Finding a peer's key and endpoints in DNS, under DNSSEC; and printing this end's own."""
