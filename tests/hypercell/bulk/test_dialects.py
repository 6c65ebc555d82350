"""Text files as people have them. Each variant is a clean file with one thing changed."""

import gzip
import re

import pytest

from tests.support.loading import encoded, load
from tests.support.zones import time_zone

BOM = b"\xef\xbb\xbf"
CLEAN = {
    "two fields": ("#id\tf:name\nk1\tZoë\nk2\t上海\n", [("k1", "f:name", "Zoë"), ("k2", "f:name", "上海")]),
    "three fields": (
        "#id\tf:name\tg\nk1\tZoë\t1\nk2\t\t2\n",
        [("k1", "f:name", "Zoë"), ("k1", "g", "1"), ("k2", "g", "2")],
    ),
    "four fields": ("#id\tf:a\tf:b\tg\n1\tx\t\ty\n", [("1", "f:a", "x"), ("1", "g", "y")]),
    "cells": ("#row\tcolumn\tvalue\nk1\tf:name\tZoë\nk2\tg\t\n", [("k1", "f:name", "Zoë"), ("k2", "g", "")]),
}


def quoted(text, separator):
    return "".join(
        separator.join(field and f'"{field}"' for field in line.split("\t")) + "\r\n" for line in text.splitlines()
    )


def padded(title, text):
    return title + "\t" * text.partition("\n")[0].count("\t") + "\n" + text


VARIANTS = {
    "clean": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR CR LF": lambda text: text.replace("\t", ",").replace("\n", "\r\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no final newline": lambda text: text[:-1],
    "blank lines": lambda text: "\n \n" + text.replace("\n", "\n\n  \n\t\t\n"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "UTF-16 without a mark": lambda text: text.encode("utf-16-le"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "gzip without the name": lambda text: gzip.compress(text.encode()),
    "commas": lambda text: text.replace("\t", ","),
    "semicolons": lambda text: text.replace("\t", ";"),
    "commas and spaces": lambda text: quoted(text, ", "),
    "quotes and commas": lambda text: "\ufeff" + quoted(text, ","),
    "quotes and tabs": lambda text: quoted(text, "\t"),
}
TITLES = {
    "title": lambda text: "Sales by town\n\n" + text,
    "comment": lambda text: "# exported today\n" + text,
    "padded title": lambda text: padded("Sales", text),
    "padded title and commas": lambda text: padded("Sales", text).replace("\t", ","),
    "separator line": lambda text: "sep=;\n" + text.replace("\t", ";"),
}


@pytest.mark.parametrize("variant", [*VARIANTS, *TITLES])
@pytest.mark.parametrize("mark", ["#", ""])
@pytest.mark.parametrize("name", ["data", "DATA.CSV"])
def test_a_variant_gives_the_cells_of_the_clean_file(variant, mark, name):
    for text, cells in CLEAN.values():
        content = {**VARIANTS, **TITLES}[variant](mark + text[1:])
        loaded = load(content.encode() if isinstance(content, str) else content, name=name)
        assert (loaded.cells, loaded.failed) == (encoded(cells), False), loaded.message
        assert re.fullmatch(r"line \d is the header; .*" if variant in TITLES else "", loaded.message)


@pytest.mark.parametrize(
    ("content", "options", "cells", "warning"),
    [
        (b"#row\tcolumn\tvalue\nr\tf\tv\r\n", "", [(b"r", b"f", b"v\r")], ""),
        (b"#row\tcolumn\tvalue\r\nr\tf\tv\r\r\n", "", [(b"r", b"f", b"v\r")], ""),
        (
            b"r\tf\tv\r\ns\tf\tv\n",
            "",
            [(b"r", b"f", b"v\r"), (b"s", b"f", b"v")],
            "line 1, a CR before the newline was kept",
        ),
        (b"r\tf\tv\r\n", "ENCODING = 'binary'", [(b"r", b"f", b"v\r")], ""),
        (b"r\tf\tv\r\n", "STRIP_CR", [(b"r", b"f", b"v")], ""),
        (b"r\tf\ta\rb", "", [(b"r", b"f", b"a\rb")], ""),
        (b"#k\tf\nr\tv\r\n", "ENCODING = 'binary'", [(b"r", b"f", b"v\r")], ""),
        (BOM + b"r\tf\tv\n", "ENCODING = 'binary'", [(BOM + b"r", b"f", b"v")], ""),
        (b"#k\tf\nr\t\xfc\\n\n", "", [(b"r", b"f", b"\xfc\n")], ""),
        (b"r\tf\tv\ns\tf\tv\t\t\n", "", [(b"r", b"f", b"v"), (b"s", b"f", b"v")], ""),
        (BOM + b"r\tf\tv\n", "ENCODING = 'utf-8'", [(b"r", b"f", b"v")], ""),
        (BOM + b"5\tr\tf\tv\n", "", [(b"r", b"f", b"v", 5)], ""),
        (b"\xff\xfer\tf\tv\0\n", "", [(b"\xff\xfer", b"f", b"v\0")], ""),
        (b"PAR1\x15\tf\tv\n", "", [(b"PAR1\x15", b"f", b"v")], ""),
        (b"\x1f\x8b\x08\tf\tv\n", "", [(b"\x1f\x8b\x08", b"f", b"v")], ""),
        (b'"r"\tf\t"a,f,b"\n', "", [(b'"r"', b"f", b'"a,f,b"')], ""),
        (b'#k,f\nr,"v"\n', "FS = ','", [(b"r", b"f", b'"v"')], ""),
        (b"r\tf\tg\ns\tg\tv\n", "", [(b"r", b"f", b"g"), (b"s", b"g", b"v")], ""),
        (b"#k\tf:q \nr\tv\n", "", [(b"r", b"f:q ", b"v")], "ends in a space"),
        (b"r\tx\t\ns\tf\tg\n", "IGNORE_UNKNOWN_COLUMNS", [(b"s", b"f", b"g")], ""),
        (b"r\tx\tv\ns\tf\ta,g\n", "IGNORE_UNKNOWN_COLUMNS", [(b"s", b"f", b"a,g")], ""),
        (b"1970-01-01T00:00:01Z\tr\tf\tv\n", "", [(b"r", b"f", b"v", 10**9)], ""),
        (b"#k\tt\tf\nr\t7\tv\n", "TIMESTAMP_COLUMN = t", [(b"r", b"f", b"v", 7)], "puts them in 1970"),
    ],
)
@pytest.mark.parametrize("name", ["data", "data.csv"])
def test_a_file_keeps_the_meaning_that_hypertable_gives_it(content, options, cells, warning, name):
    with time_zone("UTC"):
        loaded = load(content, options, name)
    assert (loaded.cells, loaded.failed) == (cells, False)
    assert warning in loaded.message if warning else not loaded.message


def test_a_table_may_have_a_family_named_column():
    assert load(b"row\tcolumn\tvalue\n", families=["column"]).cells == [(b"row", b"column", b"value")]


@pytest.mark.parametrize(
    ("content", "options", "cells"),
    [
        (b'k,f\nr,"a,""b""\r\n\\n"\n', "", [(b"r", b"f", b'a,"b"\r\n\\n')]),
        (BOM + b"r\tf\tv\n", "", [(b"r", b"f", b"v")]),
        (b"#k\tf\nr\tv\r\ns\tw\n", "", [(b"r", b"f", b"v"), (b"s", b"f", b"w")]),
        (b"k\tf\tx\nr\t1\t2\n", "IGNORE_UNKNOWN_COLUMNS HEADER_LINE = 1", [(b"r", b"f", b"1")]),
        (b"#k\tname\nr\ta\\tb\n", "FAMILY = g", [(b"r", b"g:name", b"a\tb")]),
        (b"k\tf\tg\nr\t\\N\ta\\tb\n", "FORMAT = TSV", [(b"r", b"g", b"a\tb")]),
        (b"k\tf\tg\nr\t\\N\ta\\tb\n", "NO_ESCAPE", [(b"r", b"g", b"a\\tb")]),
        (b'k\tf\nr\t"Al" Yan\ns\t"Up"\n', "", [(b"r", b"f", b'"Al" Yan'), (b"s", b"f", b'"Up"')]),
        (b"ID,f\n1,Ada\n", "ROW_KEY_COLUMN = id", [(b"1", b"f", b"Ada")]),
        (b"k,t,f\nr,1700000000,v\n", "TIMESTAMP_COLUMN = t TIMESTAMP_UNIT = s", [(b"r", b"f", b"v", 17 * 10**17)]),
        (b"k,t,f\nr,1.5,v\n", "TIMESTAMP_COLUMN = t TIMESTAMP_UNIT = MILLISECONDS", [(b"r", b"f", b"v", 1_500_000)]),
        (b"1700000000\tr\tf\tv\n", "TIMESTAMP_UNIT = 'ns'", [(b"r", b"f", b"v", 1_700_000_000)]),
        (b"k;f;g\nr;1,5;NULL\n", "", [(b"r", b"f", b"1,5")]),
        (b'k,f,\nr,5" disk,\n,,\n', "", [(b"r", b"f", b'5" disk')]),
        (b"k , f \nr,\xeb\n", "ENCODING = 'windows-1252'", [(b"r", b"f", "ë".encode())]),
        (b"k,f\n" + BOM + b"r,\xeb\0\n", "ENCODING = 'binary'", [(BOM + b"r", b"f", b"\xeb\0")]),
        (b"Value,Row,Column\nNULL,r,f\n", "", [(b"r", b"f", b"NULL")]),
        (b'r,f,"a,b"\ns,g,c\n', "", [(b"r", b"f", b"a,b"), (b"s", b"g", b"c")]),
        (b"r,f,g\ns,g,c\n", "SINGLE_CELL_FORMAT", [(b"r", b"f", b"g"), (b"s", b"g", b"c")]),
        (b'#k:f\nr:"a:b"\n', "FORMAT = CSV FS = ':'", [(b"r", b"f", b"a:b")]),
        (b"f,x,k\n1,2,r\n", "ROW_KEY_COLUMN = k IGNORE_UNKNOWN_COLUMNS", [(b"r", b"f", b"1")]),
        (b"k,t,f\nr,1970-01-01T02:00:01+02:00,v\n", "TIMESTAMP_COLUMN = t", [(b"r", b"f", b"v", 10**9)]),
        (
            b"k\tt\tf\nr\t2/1/1970 0:00Z\tv",
            "TIMESTAMP_COLUMN = t DATE_ORDER = DMY",
            [(b"r", b"f", b"v", 86400 * 10**9)],
        ),
    ],
)
def test_csv_and_the_options_that_settle_a_doubt(content, options, cells):
    assert load(content, options) == (cells, "", False)


@pytest.mark.parametrize(
    ("header", "content", "value"),
    [
        (b"k\tf\n", b"#r\tv\n", b"v"),
        ("#k\tf\r\n".encode("utf-16"), "#r\tv\r\n".encode("utf-16"), b"v"),
        (b"k, f\n", b'#r, "a,b"\n', b"a,b"),
        (BOM + b"k,f", BOM + b'#r,"a,b"\r\n', b"a,b"),
    ],
)
def test_a_header_file_is_read_like_any_other(header, content, value):
    assert load(content, "HEADER_FILE = 'header'", header=header) == ([(b"#r", b"f", value)], "", False)


@pytest.mark.parametrize(
    ("content", "options", "rows", "cause"),
    [
        (b"k\tf\tg\nr\tf\t1\ns\tx\t2\n", "", b"", "line 1 could be a header or a cell; give HEADER_LINE = 1, or"),
        (b"k\tf\tx\nr\t1\t2\n", "IGNORE_UNKNOWN_COLUMNS", b"", "line 1 could be a header or a cell"),
        (b"id,name\n1,Ada\n", "", b"", "the table has f, g; give FAMILY for the fields that name none, or give IGN"),
        (b"#id\tname\n1\tAda\n", "", b"", "the table has f, g; give FAMILY for the fields that name none"),
        (b"r\tf\tv\r\ns\tf\tv\r\n", "", b"", "line 1 ends in CRLF, as those below it do"),
        (b"r\tf\tv\ns\tf\ta\tb\n", "", b"r", "line 2: 'b' follows the value, and is no marker"),
        (b"r\tf\tv\n", "ROW_KEY_COLUMN = '%08row'", b"", "each line is a cell, with a row key of its own"),
        (b"k\tf\tg\nr\t\\N\ta\\tb\n", "", b"", "line 2 has a backslash, which may be an escape"),
        (
            b"k,t,f\nr,45366.5,v\n",
            "TIMESTAMP_COLUMN = t",
            b"",
            "line 2: bad timestamp '45366.5': it looks like a spreads",
        ),
        (b"k,t,f\nr,,v\n", "TIMESTAMP_COLUMN = t", b"", "line 2: the timestamp is empty"),
        (b"1700000000000\tr\tf\tv\n", "", b"", "as milliseconds it is 2023-11-14; give TIMESTAMP_UNIT"),
        (b"k,t,f\nr,1700000000000,v\n", "TIMESTAMP_COLUMN = t TIMESTAMP_UNIT = s", b"", "times run from 1677"),
        (b"Title\nr\tf\tv\n", "", b"", "line 1 is neither a header"),
        (b"k,f\nr,v\n", "FORMAT = TSV", b"", "line 1 is neither a header"),
        (b"k,t,f\nr,1/2/2024,v\n", "TIMESTAMP_COLUMN = t", b"", "line 2: the date '1/2/2024' can be read in two ways"),
        (
            b'k,f\na,"1\n2"\n\nb,1,2\n,3\nc,4\n',
            "",
            b"ac",
            "line 5: it has 3 fields, and the header has 2\n  line 6: the row key needs",
        ),
        (b'k,f\na,"1\nb,"2"\nc,3\n', "", b"c", "line 2: text follows a closing quote (quotes carry it on to line 3)"),
        (b'k,f\na,1\n\nb,"2\nc,3\n', "", b"a", "stopped at line number 4: a quote is opened and never closed"),
        (b"k,f,x\na,1,\nb,2,3\n", "", b"", "unknown column family 'x'"),
        (b"#k\tf\tx\na\t1\t\nb\t2\t3\n", "", b"a", "stopped at line number 3: unknown column family 'x'"),
        (b"k,f,\na,1,\nb,2,3\n", "", b"a", "line 3: field 3 has a value and no name in the header"),
        (b"#k\tf\na\t1\nb\t\xff\n", "ENCODING = 'utf-8'", b"", "line 3 is not UTF-8"),
        ("#k\tf\na\t1\nb\t2".encode("utf-16")[:-1], "", b"a", "stopped at line number 3: line 3 is not UTF-16"),
    ],
)
def test_a_doubtful_file_gets_a_message_that_names_the_line(content, options, rows, cause):
    loaded = load(content, options)
    assert (b"".join(cell[0] for cell in loaded.cells), loaded.failed) == (rows, True)
    assert cause in loaded.message


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("row,column,value\na,f:x,1\n#tag,f:x,a\tb\n", [(b"a", b"f:x", b"1"), (b"#tag", b"f:x", b"a\tb")]),
        ("name;f:x\n#tag;a\tb\nz;1\n", [(b"#tag", b"f:x", b"a\tb"), (b"z", b"f:x", b"1")]),
        ('id,f:x\na,"1\n#id\tg\n"\n', [(b"a", b"f:x", b"1\n#id\tg\n")]),
        ("Sales, March\n#id\tf:x\na\tLee, Ann\n", [(b"a", b"f:x", b"Lee, Ann")]),
    ],
)
def test_a_csv_record_with_a_hash_and_a_tab_is_no_tsv_header(text, cells):
    assert [cell[:3] for cell in load(text.encode()).cells] == cells
