"""What a newcomer learns from --help is enough, right, and the same in every command."""

import collections
import itertools
import re
import shlex
from pathlib import Path

import click
import pytest

from nnrun.cli import main
from tests.samples import LSTM_CELL, ROOT, checked_json

CONTEXT = click.Context(main)
COMMANDS = {name: main.get_command(CONTEXT, name) for name in main.list_commands(CONTEXT)}
SCREEN_LINES = 24


def test_the_overview_is_one_screen_with_every_command(cli):
    printed = cli("--help").stdout
    assert len(printed.splitlines()) <= SCREEN_LINES
    assert sorted(re.findall(r"^  ([a-z]+)  +\S.*[^.]\.$", printed, re.MULTILINE)) == sorted(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_first_screen_has_an_example_and_the_main_options(cli, name):
    printed = cli(name, "--help").stdout
    assert f"Example: nnrun {name}" in printed
    first = re.match(r".*?\nOptions:\n.*?(\n\n|\Z)", printed, re.DOTALL)[0]
    assert len(first.strip().splitlines()) <= SCREEN_LINES
    assert all(flag in printed for x in COMMANDS[name].params if isinstance(x, click.Option) for flag in x.opts)


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - {"cache"}))
def test_the_examples_parse(cli, name):
    examples = re.findall(f"nnrun {name} (.*)", cli(name, "--help").stdout)
    assert examples
    for example in examples:
        COMMANDS[name].make_context(name, shlex.split(example))


def test_a_short_flag_has_one_meaning_and_every_command_has_json():
    meanings = collections.defaultdict(set)
    for option in itertools.chain.from_iterable(command.params for command in COMMANDS.values()):
        meanings[option.opts[0]].add(option.opts[-1])
    assert {flag: names for flag, names in meanings.items() if len(flag) == 2} == {
        "-i": {"--input"},
        "-o": {"--output"},
    }
    assert all(any("--json" in option.opts for option in command.params) for command in COMMANDS.values())


def test_json_from_export(cli):
    made = checked_json(cli("export", LSTM_CELL, "--name", "net", "-o", "out", "--json").stdout, "export")
    assert f"NET_CONTEXT_BYTES {made['context_bytes']}\n" in Path(made["header"]).read_text()


def test_json_from_convert(cli):
    printed = cli("convert", ROOT / "models/flex_gru.tflite", "--target", "litert", "-o", "new.tflite", "--json").stdout
    made = checked_json(printed, "convert")
    assert made["file_bytes"] == Path("new.tflite").stat().st_size
    assert made["changes"] and made["trials"]


def test_shell_completion(cli, monkeypatch):
    monkeypatch.setenv("_MAIN_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", "nnrun infer --str")
    monkeypatch.setenv("COMP_CWORD", "2")
    assert "--stream" in cli().stdout
