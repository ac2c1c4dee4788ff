r"""A laptop with two ways to its hub. Both networks have a NAT for IPv4, and `cell` has IPv6 too.

         /-- wifi --\
laptop --            -- core -- hub -- server
         \-- cell --/   198.51.100  10.2.0
"""

from lab.gateway import GraphGateway
from lab.network import Network

HUB, HUB6, SERVER = "198.51.100.2", "2001:db8:3::2", "10.2.0.2"
LAPTOP = "10.9.0.2"  # inside the tunnel
ACCESS = {"wifi": ("192.168.1", "192.0.2"), "cell": ("100.64.0", "203.0.113")}


def translate(network: Network, access: str, ports: str = "20000-29999") -> None:
    """Like most NATs, it lets in only what comes from where a datagram has gone."""
    rules = f"""
        add table ip lab
        delete table ip lab
        table ip lab {{
            chain out {{
                type nat hook postrouting priority 100
                oifname "core" meta l4proto {{ tcp, udp }} masquerade to :{ports} random
                oifname "core" masquerade
            }}
            chain in {{
                type filter hook input priority 0
                iifname "core" meta l4proto udp drop
            }}
        }}"""
    network[access].run("nft", "-f", "-", script=rules)


def build(network: Network) -> None:
    network.add("laptop", "server")
    network.add(*ACCESS, "core", "hub", forwarding=True)
    for number, (access, (inside, outside)) in enumerate(ACCESS.items(), start=1):
        network.link(access, "laptop", inside, f"2001:db8:1{number}", offload=False)
        network.link("core", access, outside, f"2001:db8:{number}", offload=False)
        network.default_route(access, via="core")
        translate(network, access)
    network.route("core", "cell", "2001:db8:12::/64")
    network["hub"].sysctl("net.ipv4.conf.all.promote_secondaries", 1)
    network.link("core", "hub", "198.51.100", "2001:db8:3", offload=False)
    network.link("hub", "server", "10.2.0", "fd00:2")
    network.default_route("hub", via="core")
    network.default_route("server", via="hub")
    network.route("laptop", "wifi", "0.0.0.0/0")


def gateways(network: Network, driver: str | None = None) -> list[GraphGateway]:
    laptop = GraphGateway(network, "laptop", "road-warrior.click", driver)
    hub = GraphGateway(network, "hub", "road-hub.click", driver)
    laptop.variables |= {"PEER": hub.public_key, "ENDPOINTS": f"{HUB}:4500 [{HUB6}]:4500"}
    hub.variables |= {"PEER": laptop.public_key}
    return [laptop, hub]
