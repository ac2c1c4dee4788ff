"""What a file needs of the driver: the Click packages that it names, threads, and ML-KEM."""

import stat
from collections.abc import Iterator
from dataclasses import replace

from surelink.config.settings import Config
from surelink.drivers import Driver


def beside_the_file(driver: Driver, config: Config) -> Driver:
    """The driver, with the file's folder among those in which it looks for packages. A folder such
    as /tmp is left out, since whoever puts a package there would run code in the gateway."""
    folder = config.file.absolute().parent if config.file else None
    if not folder or folder.stat().st_mode & stat.S_IWOTH:
        return driver
    return replace(driver, package_folders=(*driver.package_folders, folder))


def lacks(driver: Driver, config: Config) -> Iterator[str]:
    if config.threads > 1 and not driver.has_threads():
        yield "Threads needs a Click that was configured with --enable-user-multithread"
    for name in config.packages:
        named = f"Congestion names the package {name}"
        if driver.name != "click":
            yield f"{named}, and only Click can load one; install Click"
        elif not (file := driver.find_package(name)):
            place = "beside the file, in a folder that others cannot write to, or on CLICKPATH"
            yield f"{named}; put {name}.uo {place}"
        elif file.stat().st_mode & stat.S_IWOTH:
            yield f"{named}, but anyone can change {file}; run chmod o-w on it"


def needs_ml_kem(config: Config) -> bool:
    return any(peer.post_quantum == "required" for peer in config.peers)


def check_ml_kem(driver: Driver, config: Config) -> None:
    if needs_ml_kem(config) and not driver.has_ml_kem():
        section = next(p for p in config.peers if p.post_quantum == "required").paths[0].section
        problem = "PostQuantum = required needs OpenSSL 3.5 or later; upgrade it, or write on"
        raise (section.parent or section).error("PostQuantum", problem)
