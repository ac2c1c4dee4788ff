"""The examples with which the manual's pages begin."""

import configparser
import re

from support.graphs import ROOT


def first_example(page, start=""):
    """The page's first block of code that starts so."""
    blocks = re.findall(r"^```\w*\n(.*?)^```", (ROOT / f"docs/{page}.md").read_text(), re.S | re.M)
    return next(block for block in blocks if block.startswith(start))


def first_settings(page):
    """Those of [Interface], and of each [Peer], as the lab's gateways take them."""
    found = {"Interface": [], "Peer": []}
    for text in filter(None, re.split(r"^(?=\[)", first_example(page), flags=re.M)):
        parser = configparser.ConfigParser(inline_comment_prefixes="#", interpolation=None)
        parser.optionxform = str
        parser.read_string(text)
        (name,) = parser.sections()
        found[name].append(dict(parser[name]))
    return next(iter(found["Interface"]), {}), found["Peer"]
