import pytest

from pgsched.integrations.yaml_text import ConfigError, read

CLEAN = "a:\n  - name: no\n    size: 2\n"
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}]\n" for i in range(40))
LADDER = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(200))

SAME = {
    "clean": CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "BOM": "\ufeff" + CLEAN,
    "comments and markers": "# why\n---\n" + CLEAN + "  # done\n---\n",
    "JSON": '{"a": [{"name": "no", "size": 2}]}',
    "an anchor used again": "a:\n  - <<: {name: &x other, size: &x 2}\n    name: no\n    size: *x\n",
    "merge keys": "a:\n  - <<: [{name: no, size: 1}, {name: other}]\n    size: 2\n",
}

REFUSED = {
    "duplicate key": ("a:\n  b: 1\n  b: 2\n", r"line 3, a\.b: duplicate key, first given on line 2"),
    "syntax": ("a: 1\nb: [\n", "line 3: not valid YAML"),
    "tabs": ("a:\n\tb: 1\n", "line 2: .*spaces, not tabs"),
    "no-break space": ("a:\xa0b\nc: 1\n", "line 1 has a no-break space"),
    "code fence": ("```yaml\na: 1\n```\n", "line 1: .*remove the code fence"),
    "control character": ("a: 1\nb: \x01\n", "line 2: not valid YAML"),
    "NUL": ('a: "\\0"', "line 1, a: .*NUL"),
    "too large": ("#" + "é" * 600_000, "larger than 1 MiB"),
    "runaway aliases": (LAUGHS, "aliases expand"),
    "a long key, again and again": (f"a: &a {'x' * 64_000}\nb: [{'{*a : 1},' * 101}]", "aliases expand"),
    "aliases, before the rest is read": (LAUGHS + "b: [", "aliases expand"),
    "depth, before the rest is read": ("a: " + "[" * 200, "nested more than"),
    "alias in a loop": ("a: &a [*a]", r"line 1, a\[0\]: .*within its own anchor"),
    "alias without an anchor": ("a: 1\nb: *c", "line 2: .*undefined alias"),
    "merge of text": ("a: {<<: b}", "line 1: .*merging"),
    "deep": ("- " * 500_000, "nested more than|nesting depth"),
    "deep through aliases": (LADDER, "nested more than"),
    "two documents": ("a: 1\n---\nb: 1\n", "line 3: a second document"),
}


@pytest.mark.parametrize("name", SAME)
def test_spellings_of_one_text_read_alike(name):
    assert read(SAME[name]).plain() == {"a": [{"name": "no", "size": "2"}]}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals_name_their_cause(name):
    text, message = REFUSED[name]
    with pytest.raises(ConfigError, match=message):
        read(text)


def test_a_value_knows_its_line_and_key():
    (entry,) = read(CLEAN)["a"].sequence()
    assert (entry["size"].integer(), entry["name"].boolean(), entry["absent"].integer(7)) == (2, False, 7)
    with pytest.raises(ConfigError, match=r"line 2, a\[0\]\.name: expected a number, found 'no'"):
        entry["name"].number()
    assert entry.unknown_keys({"name", "sizes"}) == ["line 3, a[0].size: unknown key 'size' (did you mean 'sizes'?)"]
