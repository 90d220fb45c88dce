import csv
import io
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.jumping.task_files import read_task_file

EXPECTED_TASKS = ((20, 10), (33, 15))


@pytest.fixture(scope="module")
def read_text(tmp_path_factory):
    path = tmp_path_factory.mktemp("task_files") / "tasks.txt"

    def write_and_read(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return read_task_file(path)

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        "20 10\n33 15\n",
        "20 10\r33 15",
        "\ufeffposition,height\r\n33,15\r\n\r\n20,10\r\n20,10",
        "20.0\t10.0  # 1 of 2\n33;15",
        "2.000e+01 1.000e+01\n3.300e+01 1.500e+01",
        "x,y\n20,10\n33,15",
        "Tasks by position and height\n20 10\n33 15",
        "position height\n20,10\n33,15",
        "height,position\n10,20\n15,33",
        "Floor Height (px);Obstacle Position (px)\n10,0;20,0\n15,0;33,0",
        "floor height  obstacle position\n10 20\n15 33",
        ",position,height\n7,20,10\n31,33,15",
        "Unnamed: 0,height,position\n0,10,20\n1,15,33",
        ",0,1\n0,20,10\n1,33,15",
        "0,20,10\n1,33,15",
        "   position  height\n4        20      10\n25       33      15",
        "#,position,height\n1,20,10\n2,33,15",
        "# height position\n10 20\n15 33",
        "# the position, then the height\n20 10\n33 15",
        'note,height,return,position,color\n"a, #1\n25,12",10,-1.5,20,white\n,15,,33,White',
        'position,height,note\n20,10,5" wide\n33,15,6" wide',
        "position,height,obstacle_height,split,is_test\n20,10,12,train,False\n33,15,12,Training,0",
        "Export of 2026-01-02,,\n,,\nposition,height,\n20,10,\nheight,position\n15,33",
        "| height | position |\n|---:|:--|\n| 10 | 20 |\n| 15 | 33 |",
        "height=10, position=20\nposition: 33 height: 15",
        "20 10 white\n33 15 train",
        "tasks:\n  - [20, 10]\n  - [33, 15]",
        "[[20 10]\n [33 15]]",
        "[[20,\n 10], [33, 15]]",
        "(20, 10), (33, 15)  #TODO? 25 12",
        "TASKS = [(np.int64(20), np.int64(10)), (33, 15),]",
        "array([[20, 10],\n       [33, 15]], dtype=int32)",
        "[Task(position=20, height=10, color='white'), Task(position=33, height=15, color='white')]",
        '[{"height": 10, "position": 20, "note": "a\\/b", "tags": [1]}, {"position": "33", "height": 15.0, "x": null}]',
        '{"position": 20, "height": 10}\n{"height": 15, "position": 33}\n',
        '{"height": [10, 15], "position": [20, 33], "color": "white"}',
        '{"position": {"0": 20, "7": 33}, "height": {"7": 15, "0": 10}}',
        '{"0": {"position": 20, "height": 10}, "1": {"position": 33, "height": 15}}',
        '{"columns": ["height", "position"], "index": [0, 1], "data": [[10, 20], [15, 33]]}',
        '{"schema": {"fields": []}, "data": [{"position": 20, "height": 10}, {"position": 33, "height": 15}]}',
        '{"name": "mine", "train": [[20, 10], [33, 15]], "test": []}',
        '[["height", "position"], [10, 20], [15, 33]]',
        '[{"task": [20, 10, "white"], "return": 156}, {"task": [33, 15, "white"], "return": 156}]',
    ],
)
def test_read_task_file_parses_format(read_text, text):
    assert read_text(text) == EXPECTED_TASKS


@pytest.mark.parametrize(
    ("text", "line_number", "message"),
    [
        ("20 10\n33", 2, "'33'"),
        ("20 10\n10 20", 2, "from 20 to 45"),
        ("20.5 10", 1, "20.5"),
        ("#N/A,10", 1, "N/A"),
        ("20 10\n30 15\n// 25 12", 3, "// 25 12"),
        ("20 10 red\n30 15 red", 1, "remove the color"),
        ("20 10 15\n30 15 12", 1, "add a header"),
        ("train\n20 10\n30 15\ntest\n40 20", 4, "only the training tasks"),
        ("Test tasks:\n20 10\n30 15", 1, "only the training tasks"),
        ("20,10\nposition,height\n30,15\n40,20", 1, "above the header"),
        ("position,height\n20,10\n30,\n40,20", 3, "the height must be an integer"),
        ("position height note\n20 10 a\n30 15", 3, "one value for each column"),
        ("position,height,position\n20,10,21\n30,15,31", 2, "exactly one"),
        ("position,height,colour\n20,10,white\n30,15,green", 3, "'green'"),
        ("position,height,split\n20,10,train\n30,15,train\n40,20,test", 4, "'split' is 'test'"),
        ("position,height,split\n20,10,a\n30,15,b", 2, "'split' is 'a'"),
        ("position,height,kind\n20,10,train\n30,15,Held-out", 3, "'kind' is 'Held-out'"),
        ("position,height,is_train\n20,10,1\n30,15,0", 3, "'is_train' is '0'"),
        ("position,height,test\n20,10,\n30,15,x", 3, "'test' is 'x'"),
        ('position,height,note\n20,10,"a\nb"\n30,99,c', 4, "from 10 to 20"),
        ('{"train": [[20, 10], [30, 15]],\n "test": [[40, 20]]}', 2, "'test' has held-out tasks"),
        ("train = [(20, 10), (30, 15)]\nval_tasks = [(40, 20)]", 2, "'val_tasks' has held-out tasks"),
        ('{"split": "test", "tasks": [[20, 10], [30, 15]]}', 1, "'split' is 'test'"),
        ('{"a": [[20, 10], [30, 15]], "b": [[40, 20], [41, 20]]}', 1, "several lists"),
        ('{"a": [[20, 10], [30, 15]], "a": [[40, 20], [41, 20]]}', 1, "repeats a key"),
        ('{"positions": [20, 30], "heights": [10, 15]}', 1, "axis of a grid"),
        ('{"position": [20, 30, 40],\n "height": [10, 15]}', 2, "one value for each position"),
        ('[{"position": 20, "height": 10},\n {"position": 30}]', 2, "named 'height'"),
        ('[{"position": 20, "height": 10},\n {"position": 30, "height": true}]', 2, "'true'"),
        ("[[20, 10], [30, 15],\n 40]", 2, "a position and a height"),
        ("[(x, 10) for x in range(20, 30)]", 1, "a position and a height"),
    ],
)
def test_read_task_file_error_names_line_and_cause(read_text, text, line_number, message):
    with pytest.raises(ValueError, match=rf"tasks\.txt, line {line_number} .*{re.escape(message)}"):
        read_text(text)


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("", "utf-8", "at least 2"),
        ("[]", "utf-8", "at least 2"),
        ("20 10\n20 10", "utf-8", "at least 2"),
        ("20 10\n33 15", "utf-16", "not UTF-8"),
        ("20 10\n" * 200_000, "utf-8", "1,000,000 bytes"),
    ],
    ids=["empty", "empty_list", "one_task", "utf_16", "too_large"],
)
def test_read_task_file_rejects_whole_file(read_text, text, encoding, message):
    with pytest.raises(ValueError, match=message):
        read_text(text, encoding)


def test_read_task_file_reports_missing_file(tmp_path):
    with pytest.raises(ValueError, match=r"cannot read .*missing\.csv"):
        read_task_file(tmp_path / "missing.csv")


@given(
    tasks=st.sets(st.tuples(st.integers(20, 45), st.integers(10, 20)), min_size=2, max_size=6),
    names=st.permutations(["position", "height", "note"]),
    note=st.text('ab ,;"\n1', max_size=6),
    delimiter=st.sampled_from(",;\t"),
)
def test_read_task_file_inverts_csv_and_json_writers(read_text, tasks, names, note, delimiter):
    records = [{"position": position, "height": height, "note": note} for position, height in tasks]
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, names, delimiter=delimiter)
    writer.writeheader()
    writer.writerows(records)
    assert read_text(buffer.getvalue()) == tuple(sorted(tasks))
    assert read_text(json.dumps(records, indent=1)) == tuple(sorted(tasks))


@given(st.lists(st.sampled_from([*'[](){},:"#\n =\0', "20", "10", "position", "height", "test"])).map("".join))
def test_read_task_file_raises_only_value_error(read_text, text):
    with pytest.raises(ValueError, match=r"tasks\.txt"):
        read_text(f"{text}\n99 99")
