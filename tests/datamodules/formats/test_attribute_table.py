import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from mldr.datamodules.formats.attribute_table import read_attribute_table
from mldr.datamodules.formats.options import TableOptions
from mldr.utils.errors import MldrError

KNOWN = ["zebra", "Killer_Whale"]
CLEAN = "class,stripes,swims,big\nzebra,1,0,1\nkiller whale,0,1,1\nbee,1,0,0\n"
EXPECTED = {"zebra": {"stripes", "big"}, "killer whale": {"swims", "big"}, "bee": {"stripes"}}


def read(path, text=None, encoding="utf-8"):
    if text is not None:
        path = path / "table.csv"
        path.write_bytes(text.encode(encoding))
    table = read_attribute_table(path, KNOWN)
    return {
        name: {attribute for attribute, has in zip(table.attributes, row, strict=True) if has}
        for name, row in zip(table.classes, table.present, strict=True)
    }


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("\n", "\r\n"),
        CLEAN.replace("class", ""),
        CLEAN.replace("0", "-1"),
        CLEAN.replace("1", "Yes").replace("0", "no"),
        CLEAN.replace("1", "x").replace("0", ""),
        CLEAN.replace("1", "✓").replace("0", "x"),
        CLEAN.replace("0", "0.0").replace("1", "1.0"),
        "Animals\nExported:,Monday\n\n" + CLEAN + "Total,2,1,2\nSource: the zoo\n",
        CLEAN.replace("big\n", "big\n,(0/1),-,(0/1)\n"),
        "class;stripes;swims;big\nzebra;1;0;4500.5\nkiller whale;0;1;4600\nbee;1;0;900\n",
        "class;stripes;swims;big\nzebra;1;0;4,500.5\nkiller whale;0;1;4 600\nbee;1;0;900\n",
        CLEAN + "class,stripes,swims,big\n",
        CLEAN + "bee,1,0,0\n",
        CLEAN.replace("bee", "Insects\nbee"),
        "# a, b, c, d, e\n" + CLEAN,
        "".join(f'"{line}"\n' for line in CLEAN.splitlines()),
        "class,id,stripes,swims,big\nzebra,1,1,0,1\nkiller whale,2,0,1,1\nbee,3,1,0,0\n",
        ",class,stripes,swims,big\n0,zebra,1,0,1\n1,killer whale,0,1,1\n2,bee,1,0,0\n",
        "stripes,swims,class,big,notes\n1,0,zebra,1,shy\n0,1,killer whale,1,\n1,0,bee,0,\n",
        "Turned\n,zebra,killer whale,bee\nstripes,1,0,1\nswims,0,1,0\nbig,1,1,0\n",
        "class;stripes;swims;big\nzebra;90,5;0;300\nkiller whale;2;1;450\nbee;80;0;0,001\n",
        'class stripes swims big\nzebra 1 0 1\n"killer whale" 0 1 1\nbee 1 0 0\n',
    ],
)
def test_ordinary_forms_read_as_the_clean_one(tmp_path, text):
    assert read(tmp_path, text) == EXPECTED


def test_utf16_and_xlsx(tmp_path):
    assert read(tmp_path, CLEAN.replace(",", "\t"), "utf-16") == EXPECTED
    workbook = Workbook()
    for line in CLEAN.splitlines():
        workbook.active.append([c == "1" if c.isdigit() else c for c in line.split(",")])
    workbook.save(tmp_path / "table.xlsx")
    assert read(tmp_path / "table.xlsx") == EXPECTED


def test_a_class_with_no_tick_is_kept_among_the_others(tmp_path):
    found = read(tmp_path, "class,big,wet\nzebra,x,\nant,,\nkiller whale,x,x\nSource: the zoo\n")
    assert found == {"zebra": {"big"}, "ant": set(), "killer whale": {"big", "wet"}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("bee,1,0", "bee,1,"), "'swims' of 'bee' is ''"),
        (CLEAN.replace("bee,1,0", "bee,1,?"), r"'swims' of 'bee' is '\?'"),
        (CLEAN.replace("bee,1,0", "bee,1,-1"), "line 4: '-1' under 'swims'"),
        (CLEAN.replace("bee,1,0", "bee,1,rarely"), "'swims' of 'bee' is 'rarely'"),
        (CLEAN.replace("bee,1,0", 'bee,1,"1,234"'), "numbers such as 1234.5"),
        ("class;big\nzebra;300,5\nkiller whale;4.500\n", r"is '4\.500'"),
        (CLEAN + "ZEBRA,0,0,0\n", "classes are missing or repeated: .'zebra'"),
        (CLEAN + ",0,0,0\n", "classes are missing"),
        (CLEAN.replace("swims", "Big"), "repeated: .'big'"),
        (CLEAN.replace("class,", ""), "attributes are missing"),
        (CLEAN.partition("\n")[2], "attributes are missing"),
        ("class,big\nant,0\n", "names none of the data's classes"),
        ("class,notes\nzebra,shy\n", "attributes are missing"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, text, message):
    with pytest.raises(MldrError, match=message):
        read(tmp_path, text)


@given(
    st.lists(st.tuples(*[st.booleans()] * 3), min_size=2, max_size=6),
    st.sampled_from([("0", "1"), ("-1", "+1"), ("FALSE", "TRUE")]),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_any_table_comes_back(tmp_path_factory, rows, marks, separator, turned):
    names = ["zebra", "killer+whale", "=1+1", "no", "1999", "émeu"][: len(rows)]
    grid = [["class", "a", "b", "c"]]
    grid += [[name, *(marks[has] for has in row)] for name, row in zip(names, rows, strict=True)]
    lines = zip(*grid, strict=True) if turned else grid
    found = read(tmp_path_factory.mktemp("table"), "\n".join(map(separator.join, lines)))
    assert list(found) == names
    assert [tuple(a in found[name] for a in "abc") for name in names] == rows


def test_reading_a_table_or_the_options_does_not_import_torch():
    code = "import sys, mldr.cli.multiview; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_two_columns_of_classes_are_settled_by_an_option(tmp_path):
    text = "class,like,big\nzebra,killer whale,0\nkiller whale,zebra,1\n"
    with pytest.raises(MldrError, match=r"'class', 'like' has the labels.*label_column"):
        read(tmp_path, text)
    table = read_attribute_table(tmp_path / "table.csv", KNOWN, TableOptions(label_column="like"))
    assert (table.classes, table.present.tolist()) == (["killer whale", "zebra"], [[0], [1]])
