"""The Click packages that a file names for its congestion controllers."""

from collections.abc import Iterator
from dataclasses import replace

from surelink.config.settings import Config
from surelink.drivers import Driver


def beside_the_file(driver: Driver, config: Config) -> Driver:
    """The driver, with the file's folder among those in which it looks for packages."""
    folders = (config.file.absolute().parent,) if config.file else ()
    return replace(driver, package_folders=(*driver.package_folders, *folders))


def lacks(driver: Driver, config: Config) -> Iterator[str]:
    for name in config.packages:
        if driver.name != "click":
            yield f"Congestion names the package {name}, and only Click can load one; install Click"
        elif not driver.find_package(name):
            advice = f"put {name}.uo beside the file, or on CLICKPATH"
            yield f"Congestion names the package {name}; {advice}"
