"""A program written against any release keeps working: all that it could name exists, and nothing new is required."""

import json
from pathlib import Path

import pytest

from tests.releases import interface

RECORDS = sorted(Path(__file__).parent.glob("*/interface.json"))


@pytest.fixture(params=RECORDS, ids=lambda path: path.parent.name)
def released(request):
    return json.loads(request.param.read_bytes())


def test_every_released_flag_takes_what_it_took(released):
    commands = interface.commands()
    for name, parameters in released["commands"].items():
        for flag, was in parameters.items():
            now = commands[name][flag]
            assert now["takes_value"] == was["takes_value"], (name, flag)
            assert now["repeats"] >= was["repeats"], (name, flag)
            assert not now["choices"] or set() < set(was["choices"]) <= set(now["choices"]), (name, flag)
        required = {flag for flag, now in commands[name].items() if now["required"]}
        assert required <= {flag for flag, was in parameters.items() if was["required"]}, name


def test_every_released_call_still_binds_in_the_same_way(released):
    signatures = interface.signatures()
    for name, was in released["signatures"].items():
        now = signatures[name]
        positional = [one for one in was if one["kind"] != "KEYWORD_ONLY"]
        assert now[: len(positional)] == positional, name
        assert [one for one in was if one not in now] == [], name
        assert [one for one in now if one not in was and one["default"] is None] == [], name


def test_every_released_attribute_exists(released):
    attributes = interface.attributes()
    for name, was in released["attributes"].items():
        assert set(was) - set(attributes[name]) == set(), name


def test_every_released_json_field_exists(released, tmp_path):
    fields = interface.json_fields(tmp_path)
    for name, was in released["json"].items():
        assert set(was) - set(fields[name]) == set(), name
