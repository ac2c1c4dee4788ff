"""Two gateways with three paths between them, and what can be done to them."""

import os
import random
import signal
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from lab.gateway import Gateway
from lab.network import Network
from lab.topologies import three_paths
from lab.topologies.three_paths import ROUTERS
from ppm.handlers import HandlerError


def build(network: Network, driver: str) -> tuple[Gateway, Gateway]:
    """A calls B. Both have a default route, which would carry plaintext if they let it."""
    three_paths.build(network)
    a, b = Gateway(network, "gateway_a", driver), Gateway(network, "gateway_b", driver)
    for gateway, other, far in ((a, b, 2), (b, a, 1)):
        network.default_route(gateway.node.name, via=ROUTERS[0])
        gateway.node.sysctl("net.ipv4.conf.all.promote_secondaries", 1)
        gateway.interface |= {"Timing": "relaxed", "KeyLogFile": "keys.txt"}
        ends = [f"198.19.{n}.2:4500" if gateway is a else None for n in range(len(ROUTERS))]
        gateway.peers.append(
            {"PublicKey": other.public_key, "AllowedIPs": f"10.{far}.0.0/24, fd00:{far}::/64"}
            | {"Rate": "4Mbps", "MinRate": "1Mbps", "Persist": "10min", "Compress": "always"}
            | {"PersistBuffer": "1MB", "PersistByRtt": "false", "DataCap": "100TB"}
            | {"paths": [{"Endpoint": end} for end in ends]}
        )
    return a, b


class Faults:
    def __init__(self, network: Network, a: Gateway, b: Gateway, draw: random.Random) -> None:
        self.counts: Counter[str] = Counter()
        self.mortal = [a, b]  # those that may be killed
        self.reloaded = [a, b]
        self._network, self._gateways, self._draw = network, (a, b), draw
        self._hosts = dict.fromkeys(ROUTERS, 2)  # the last byte of each of A's addresses
        self._deck: list[Callable[[], None]] = []

    def inflict(self) -> None:
        """Each kind comes once in a round, in any order."""
        if not self._deck:
            self._deck = [self.loss, self.reordering, self.duplication, self.cut, self.repair]
            self._deck += [self.roaming, self.rekey, self.rekey, self.reload, self.kill]
            self._deck += [self.damage, self.hung_uplink, self.broken_nat_entry, self.narrowing]
            self._draw.shuffle(self._deck)
        fault = self._deck.pop()
        fault()
        self.counts[fault.__name__] += 1

    def _shape(self, **changes: float) -> None:
        self._network.shape(self._draw.choice(ROUTERS), "gateway_b", one_way=False, **changes)

    def loss(self) -> None:
        self._shape(loss=self._draw.choice((0.001, 0.01, 0.05, 0.2)))

    def reordering(self) -> None:
        self._shape(reorder=self._draw.uniform(0, 0.1), delay=self._draw.uniform(0, 0.03))

    def duplication(self) -> None:
        self._shape(duplicate=self._draw.uniform(0, 0.1))

    def cut(self) -> None:
        for router in self._draw.sample(ROUTERS, self._draw.choice((1, 1, 2, 3))):
            self._network.shape(router, "gateway_b", one_way=self._draw.random() < 0.3, loss=1)

    def repair(self) -> None:
        for router in ROUTERS:
            self._network.shape(router, "gateway_b", loss=0)
            self._network[router].run("nft", "flush", "ruleset")
            self._network["gateway_a"].run("tc", "qdisc", "del", "dev", router, "root", check=False)

    def _filter(self, rule: str) -> None:
        chain = f"chain c {{ type filter hook forward priority 0; {rule}; }}"
        self._network[self._draw.choice(ROUTERS)].run("nft", f"table ip t {{ {chain}; }}")

    def damage(self) -> None:
        self._filter("udp length > 200 numgen random mod 4 0 @th,800,32 set 0x12345678")

    def broken_nat_entry(self) -> None:
        self._filter("iifname gateway_a udp sport 4500 drop")

    def narrowing(self) -> None:
        self._filter(f"ip length > {self._draw.choice((1380, 1280, 1000))} drop")

    def hung_uplink(self) -> None:
        stuck = f"root tbf rate 8bit burst 1600 limit {10240 * 1400}".split()
        device = self._draw.choice(ROUTERS)
        self._network["gateway_a"].run("tc", "qdisc", "replace", "dev", device, *stuck)

    def roaming(self) -> None:
        number, router = self._draw.choice(list(enumerate(ROUTERS)))
        old, self._hosts[router] = self._hosts[router], self._hosts[router] % 200 + 2
        self._network["gateway_a"].ip(
            f"address add 198.18.{number}.{self._hosts[router]}/24 dev {router}",
            f"address del 198.18.{number}.{old}/24 dev {router}",
        )

    def rekey(self) -> None:
        with self._draw.choice(self._gateways).handlers() as handlers, suppress(HandlerError):
            for name in [
                name for name, kind in handlers.elements().items() if kind == "SurelinkESP"
            ]:
                handlers.write(f"{name}.rekey")

    def reload(self) -> None:
        gateway = self._draw.choice(self.reloaded)
        gateway.peers[0]["Rate"] = f"{self._draw.randint(2, 5)}Mbps"
        gateway.reload()

    def kill(self) -> None:
        """The command, the driver or the monitor. A service manager would start the first again."""
        gateway = self._draw.choice(self.mortal)
        assert gateway.process
        monitor = gateway.monitor_pid
        victim = self._draw.choice((gateway.process.pid, gateway.driver_pid, monitor))
        os.kill(victim, signal.SIGKILL)
        if victim != monitor:
            gateway.process.wait(30)
            gateway.start()
            gateway.wait_until_running()
