"""Version 1 of the format stays readable, in a fresh process too."""

import json
import subprocess
import sys
from pathlib import Path

import ormsgpack
import pandas as pd
import pytest

from lgkit.checkpoint._codec import DiskCodec, _messages, _table
from tests.codec.samples import SAMPLES, assert_same

FIXTURE = Path(__file__).with_name("values-v1.json")
STORED = {name: bytes.fromhex(data) for name, data in json.loads(FIXTURE.read_bytes()).items()}


@pytest.mark.parametrize("name", STORED)
def test_version_1_is_read(name):
    got, expected = DiskCodec().decode(STORED[name]), SAMPLES[name]
    if pd.__version__ < "3" and name in ("DataFrame", "odd frames", "Series", "indexes"):
        # pandas 3 wrote these, and the same code gives other dtypes under pandas 2.
        assert _as_text(got) == _as_text(expected)
    else:
        assert_same(got, expected)


def _as_text(tables):
    if isinstance(tables, list):
        return list(map(_as_text, tables))
    return pd.DataFrame(tables).to_csv()


def test_a_zone_that_pandas_2_knew_by_name_is_read_by_any_pandas():
    stored = "93379329a63c4d385b735dc4088000926500000000ad417369612f5368616e67686169"
    moment = DiskCodec().decode(bytes.fromhex(stored))
    assert moment == pd.Timestamp("2024-01-01 08:00", tz="Asia/Shanghai")
    assert str(moment.tz) == "Asia/Shanghai"


def test_the_fixture_has_every_kind():
    def tags(node):
        inner = node[1:] if node[0] in _table.BY_TAG else ()
        return {node[0]}.union(*(tags(part) for part in inner if type(part) is list))

    trees = [ormsgpack.unpackb(data) for data in STORED.values()]
    found = set().union(*(tags(tree) for tree in trees if type(tree) is list))
    assert found == {0, *_table.BY_TAG, *_messages.BY_TAG}


def in_fresh_process(code):
    start = "import sys; from lgkit.checkpoint._codec import *; codec = DiskCodec()\n"
    result = subprocess.run(
        [sys.executable, "-c", start + code, FIXTURE], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_plain_data_loads_no_library_but_ormsgpack_and_that_one_late():
    loaded = in_fresh_process(
        "print('ormsgpack' in sys.modules)\n"
        "for each in codec, MemoryCodec(): each.decode_each(each.encode_each([{'a': [1]}, (2,)]))\n"
        "print(*sys.modules)"
    )
    assert loaded[0] == "False"
    assert not {"numpy", "pandas", "pydantic", "langchain_core", "decimal", "pickle"} & {*loaded}


def test_a_fresh_process_rebuilds_all_but_the_users_classes_and_alters_nothing():
    with_placeholders = in_fresh_process(
        "import json\n"
        "for name, text in json.load(open(sys.argv[1], 'rb')).items():\n"
        "    value = codec.decode(bytes.fromhex(text))\n"
        "    if '<Placeholder' in repr(value):\n"
        "        assert codec.encode(value).hex() == text, name\n"
        "        print(name.replace(' ', '_'))\n"
        "assert 'tests.codec.samples' not in sys.modules"
    )
    assert with_placeholders == ["keys", "enum", "named_tuple", "dataclass", "model"]
