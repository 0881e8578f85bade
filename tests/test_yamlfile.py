import pytest

from validator.errors import InputError
from validator.yamlfile import read_yaml


def read(tmp_path, content):
    path = tmp_path / "file.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_yaml(path)


def test_names_stay_text(tmp_path):
    values = read(
        tmp_path, "reference: NO\nscanners: {01: {serial: 007}, null: ~, on: 1e3}\nday: 2026-03-02\nq: 'null'"
    )
    assert values == {
        "reference": "NO",
        "scanners": {"01": {"serial": "007"}, "null": None, "on": "1e3"},
        "day": "2026-03-02",
        "q": "null",
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, encoding):
    assert read(tmp_path, "site: Göteborg\r\nreason: new\r\n".encode(encoding)) == {"site": "Göteborg", "reason": "new"}


def test_anchors_and_merges_work(tmp_path):
    values = read(tmp_path, "a: &base {make: Leica, model: AT2}\nb: {<<: *base, model: GT450}")
    assert values["b"] == {"make": "Leica", "model": "GT450"}


def test_a_value_between_braces_may_be_left_blank(tmp_path):
    values = read(tmp_path, "\ufeffsite: Göteborg\nå: {make: , serial: '', notes: {}, model: }")
    assert values["å"] == {"make": None, "serial": "", "notes": {}, "model": None}


def test_an_empty_file_is_an_empty_mapping(tmp_path):
    assert read(tmp_path, "# nothing yet\n") == {}


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]\n" for i in range(1, 12))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a: 1\nb: 2\na: 3", 'line 3: The key "a" appears twice'),
        ("a: [1\nb: 2", "not valid YAML"),
        ("a: {min: 0,90, max: 1}", '"90" stands alone'),
        ("a: 1\nb: {repeat_of:AT2 }", 'line 2: Between the braces, "repeat_of:AT2" stands alone'),
        ("a: {make: Leica, Inc., model: AT2}", '"Inc." stands alone'),
        ("site: Göteborg".encode("utf-16-le"), "not text in UTF-8"),
        ("- a\n- b", "not a mapping"),
        (ALIASES, "limit of 1 MB"),
        ("a: &a [*a]", "limit of 1 MB"),
        ("a: " + "[" * 1500 + "]" * 1500, "limit of 1 MB"),
        ("a: " + "x" * 1_000_001, "limit of 1 MB"),
    ],
    ids=[
        "duplicate",
        "syntax",
        "decimal comma",
        "no space",
        "comma",
        "encoding",
        "list",
        "aliases",
        "cycle",
        "deep",
        "large",
    ],
)
def test_refusals_name_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("word", ["é", "Göteborg", "négatif", "Œuvre à 5 €", "Århus ø", "São João"])
def test_the_shortest_accented_text_is_read_as_windows_saved_it(tmp_path, encoding, word):
    (tmp_path / "a.yaml").write_text(f"a: {word}", encoding=encoding)
    assert read_yaml(tmp_path / "a.yaml") == {"a": word}
