"""The Click language: names, connections, compounds, variables and libraries."""

from pathlib import Path

import pytest

from driver_harness import embedded_only, failure, output, scratch_folder  # noqa: F401


@pytest.mark.parametrize(
    ("graph", "names"),
    [
        ("Idle -> a :: Null -> Discard", "Idle@1 a Discard@3"),
        ("a :: Idle b :: Idle /* ( */ a -> b // )", "a b"),
        ("Idle@2 :: Idle; Idle; Idle; a, b :: Idle; Idle()", "Idle@2 Idle@3 Idle@4 a b Idle@6"),
        ("elementclass Same Idle; Same", "Same@1"),
        (
            """Idle -> { input -> Null -> x :: Null -> output }
               -> b :: { -> { -> Null -> } -> } -> Discard""",
            "Idle@1 Discard@4 @2/Null@1 @2/x b/@1/Null@1",
        ),
        (
            """elementclass F { [0] -> Null -> [0] }
               elementclass G { input -> F -> Null -> output } Idle -> G -> F -> Discard""",
            "Idle@1 Discard@4 G@2/Null@2 G@2/F@1/Null@1 F@3/Null@1",
        ),
        ("elementclass Idle { inner :: Idle } Idle", "Idle@1/inner"),
        ("elementclass A { x :: Idle || $n | y :: Idle } A; A(1)", "A@1/x A@2/y"),
        ("c :: { input -> output }; c -> c; Idle", "Idle@2"),
    ],
)
def test_elements_get_clicks_names_and_order(driver, graph, names):
    assert output(driver, "-q", "-h", "list", "-e", graph).split()[1:] == names.split()


@pytest.mark.parametrize(
    ("connections", "counts"),
    [
        ("t[0] -> a; t[1] -> b; t[1] -> b", "1 1"),
        ("t[0, 1] -> a; t[2] -> b", "2 1"),
        ("t[0-2] => a, b, b", "1 2"),
        ("t => a, a, b", "2 1"),
        ("t[0], t[1] -> a; Idle -> b", "2 0"),
        ("t => [0-2]{ input[0] -> [1]output; input[1, 2] -> output } => a, b", "2 1"),
    ],
)
def test_connections(driver, connections, counts):
    graph = f"""InfiniteSource(LIMIT 1, STOP true) -> t :: Tee; a, b :: Discard; {connections};
                DriverManager(pause, print a.count, print b.count)"""
    assert output(driver, "-e", graph).split() == counts.split()


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("$x ${x}y $(x) $xy", "1 1y 1 $xy"),
        ("${x-d} ${y-d e} ${y-$x} [${empty-d}] [${y-}] ${y}", "1 d e 1 [] [] ${y}"),
        (
            """'$x' "$x" "'$x'" "\\$x" $$x /* it's $x */""",
            """'$x' "1" "'1'" "\\$x" $$x /* it's $x */""",
        ),
        ('$quoted "$quoted"', '"a b" "\\"a b\\""'),
        ("$early $chain $self", "1 1 xxxxxxxxxxx$self"),
    ],
)
def test_variables(driver, text, expanded):
    # Only the last DATA is parsed, so the first can hold any text.
    graph = f"""s :: InfiniteSource(DATA {text}, DATA x) -> Idle;
                define($chain $early, $early $x, $x 1, $self x$self, $empty, $quoted "a b")"""
    assert output(driver, "-q", "-h", "s.config", "-e", graph) == f"DATA {expanded}, DATA x\n"


@pytest.mark.parametrize(
    ("formals", "arguments", "values"),
    [
        ("$a, $b", "1 /* c */ 2, 3,", "1 2|3|-"),
        ("$a, $b", ", 2", "|2|-"),
        ("$a, B $b", "B 1, B 2, B 3", "B 1|3|-"),
        ("A $a, B $b", "B, A 1", "1||-"),
        ("$a, B $b, __REST__ $c", "1, C 5, B 2, , 6", "1|2|C 5, , 6"),
        ("$a, __REST__ $c", "1", "1|-|"),
        ("$a, $b", "$pair", "1|2|-"),
    ],
)
def test_compound_arguments(driver, formals, arguments, values):
    graph = f"""define($pair 0); c :: {{ {formals} |
                    DriverManager(print "${{a--}}|${{b--}}|${{c--}}") }}({arguments})"""
    assert output(driver, "-e", graph, "pair=1,2") == values + "\n"


def test_variables_are_scoped_by_the_text_not_by_the_caller(driver):
    graph = """define($v file);
        elementclass Outside { Script(print "$v") }
        { $v | elementclass Inside { Script(print "$w") } define($w in-$v); Outside; Inside }(arg);
        DriverManager(wait 1)"""
    assert output(driver, "--simtime", "-e", graph).split() == ["file", "in-arg"]


def test_a_definition_may_extend_an_outer_one(driver):
    graph = """define($a 1, $b 2, $d 0);
               { define($d 5, $a 0$a$b$c-$d, $b 3, $c 4); DriverManager(print "$a") }"""
    assert output(driver, "-e", graph) == "0124-5\n"


def test_quoting(driver):
    graph = r"""DriverManager(print "a, (b"'\n'\<41 42>"\x43\104\t\q\"//")"""
    assert output(driver, "-e", graph) == 'a, (b\\nABCD\tq"//\n'


def test_element_names_resolve_outwards(driver):
    graph = """n :: Idle; m :: Idle;
        a :: { n :: Idle; b :: { DriverManager(print n.name, print m.name, print a/n.name) } }"""
    assert output(driver, "-e", graph).split() == ["a/n", "m", "a/n"]


@pytest.mark.parametrize(
    "graph",
    [
        "a -> b",
        "a :: Idle; a :: Idle",
        "a :: { b :: Idle }; a/b :: Idle",
        "Null :: Idle",
        "1 :: Idle",
        "Idle ->",
        "Idle(",
        "{ Idle",
        "Idle[0]",
        "Idle[0, 1] -> [0, 1]Idle",
        "Idle[0, 1] => [0-2]Idle",
        "define($a 1, $a 2)",
        "define(a 1)",
        "elementclass Loop { Loop } Loop",
        "x :: Idle; { x -> Discard }",
        "{ $a | }",
        "{ $a | }(1, 2)",
        "{ A $a | }(B 1)",
        "{ A $a, $b | }(1, A 1)",
        "{ input -> output }",
        "Idle -> [1]{ input[1] -> Discard }",
        "Idle -> { input -> output }[1] -> Discard",
        "require(library absent.click)",
        "Idle -> Queue",
        "Idle -> Null[1] -> Discard",
        "Idle -> Tee[1] -> Discard",
        "Idle -> t :: Tee -> Discard; t -> Discard",
    ],
)
def test_errors_name_their_line(driver, graph):
    Path("bad.click").write_text("/* one\n two */ Idle(\n);\n" + graph)
    assert "bad.click:4: " in failure(driver, "-q", "bad.click")


@pytest.mark.parametrize(
    "graph",
    [
        "Idle -> Queue -> Queue -> Discard",
        "Idle -> Queue -> Null -> Queue -> Discard",
        "Idle -> Tee -> Counter -> Null -> Unqueue -> Discard",
        "u :: Unqueue -> Discard; Idle -> Queue -> u; Idle -> Queue -> u",
    ],
)
def test_push_and_pull_must_agree(driver, graph):
    assert "pull" in failure(driver, "-q", "-e", graph)


def test_libraries_are_found_beside_their_user_and_read_once(driver):
    Path("d/e").mkdir(parents=True)
    Path("d/main.click").write_text("require(library e/a.click, library e/b.click); A")
    Path("d/e/a.click").write_text("require(library b.click); elementclass A { x :: Idle }")
    Path("d/e/b.click").write_text("require(library a.click); b :: Idle")
    env = {**driver.environment, "CLICKPATH": ":"}
    assert output(driver, "-q", "-h", "list", "d/main.click", env=env).split() == [
        "2",
        "b",
        "A@2/x",
    ]


@pytest.mark.parametrize(
    ("clickpath", "found"), [("p:", "in_conf"), (":p", "here"), ("q:", "here"), ("q:p", "in_conf")]
)
def test_clickpath(driver, clickpath, found):
    Path("p/conf").mkdir(parents=True)
    for folder, name in [(".", "here"), ("p", "in_top"), ("p/conf", "in_conf")]:
        Path(folder, "l.click").write_text(f"{name} :: Idle")
    env = {**driver.environment, "CLICKPATH": clickpath}
    listed = output(driver, "-q", "-h", "list", "-e", "require(library l.click)", env=env)
    assert listed.split() == ["1", found]


def test_the_surelink_package_is_built_in(driver):
    embedded_only(driver)
    assert output(driver, "-q", "-e", "require(surelink); require(package surelink)") == ""


@pytest.mark.parametrize(
    "graph",
    [
        "Idle -> Print -> Discard",
        "x :: Classifier(-)",
        "Idle -> Counter(COUNT_CALL 1 stop) -> Discard",
        "Idle -> ( input -> output ) -> Discard",
        "elementclass Queue { $a, $b | || ... }",
        '# 7 "other.click"',
        "require(other)",
        "Script(set x 1)",
        "Script(print $(now))",
        "ControlSocket(TCP, 0)",
        "Idle -> ToDump(out.pcap, ENCAP FDDI)",
    ],
)
def test_what_is_missing_asks_for_full_click(driver, graph):
    embedded_only(driver)
    message = failure(driver, "-q", "-e", graph)
    assert "config:1: " in message
    assert "full Click is needed" in message


DOUBLING = "".join(f"elementclass C{i + 1} {{ C{i}; C{i} }}" for i in range(20))
RUNAWAYS = {
    "nested too deeply": "{" * 100_000,
    "too many elements": f"elementclass C0 {{ }} {DOUBLING} C20",
    "too large": f"define($a {'$b' * 9999}, $b '{'x' * 9999}'); Idle($a)",
    "not a port number": "Idle[99999999999] -> Idle",
    "too many connections": "a :: Idle;" + "a[0-4000] -> a;" * 1000,
    "has a loop": "InfiniteSource -> t :: Tee; t[0] -> t; t[1] -> Discard",
}


@pytest.mark.parametrize("message", RUNAWAYS)
def test_runaway_graphs_end_in_an_error(driver, message):
    embedded_only(driver)
    assert message in failure(driver, input=RUNAWAYS[message])
