import re

import pytest

from hypercell.model.errors import HypercellError
from hypercell.supervisor.config import chosen_settings
from scripts.settings_table import MANUAL, up_to_date


def test_the_manual_lists_every_setting():
    assert MANUAL.read_text() == up_to_date(MANUAL.read_text()), "run `python scripts/settings_table.py`"


def test_set_overrides_the_file_of_the_manual(tmp_path):
    (tmp_path / "hypercell.toml").write_text(re.search(r"```toml\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1])
    chosen = chosen_settings(tmp_path, ["session.timeout=1", "session.timeout=2", "thrift.files_dir=a=b"])
    assert chosen == {"session.timeout": "2", "memory.budget": "4GB", "thrift.files_dir": "a=b"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"session.timeout = ", "not valid TOML"),
        (b"\xff\xfe", "not valid TOML"),
        (b"[range]\nsplit_sise = 5000", "did you mean 'range.split_size'"),
        (b"session.timeout = true", "'session.timeout' must be a number"),
    ],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    (tmp_path / "hypercell.toml").write_bytes(content)
    with pytest.raises(HypercellError, match=f"hypercell.toml.*{message}"):
        chosen_settings(tmp_path, [])
