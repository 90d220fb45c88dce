"""Custom methods, on the toy benchmark. A policy that returns g has a training error of |2 - g|."""

import json
import os
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest

from benchmarks.report.command import main as report
from tests.benchmarks.commands import read_records, write_file


def write_method(path="mine.py", top="", body="pass", parameters=""):
    """Writes a method whose training error is the variable `ERROR`."""
    lines = [top, f"def train(demonstrations, env, seed{parameters}):", "    print('training')", f"    {body}"]
    write_file(path, "\n".join([*lines, "    return lambda observations: [2 + ERROR]"]))


@pytest.fixture
def get_errors(run_command):
    return lambda options="--method mine.py": run_command(f"bandit {options} --json").row["train_error"]


@pytest.mark.parametrize(
    ("expression", "change"),
    [
        ("os.path.exists('config.json')", lambda: Path("config.json").touch()),
        ("len(glob.glob('*.npy'))", lambda: Path("data.npy").touch()),
        ("os.environ['METHOD_MODE'] == 'on'", lambda: os.environ.update(METHOD_MODE="on")),
    ],
    ids=["optional file", "data file", "environment variable"],
)
def test_method_runs_again_by_default_and_earlier_results_are_kept(get_errors, monkeypatch, expression, change):
    monkeypatch.setenv("METHOD_MODE", "off")
    write_method(top="import glob, os", body=f"ERROR = {expression}")
    assert get_errors() == [0]
    change()
    assert get_errors() == [1]
    assert [record["scores"]["train_error"] for record in read_records()] == [0, 1]
    assert report(["results"]) == 0
    assert Path("results/report.md").read_text().count("n = 1 |") == 2
    assert pd.read_csv("results/report/scores.csv").sort_values("run_id").train_error.tolist() == [0, 1]


def test_resume_continues_the_latest_run_with_the_same_source(run_command, get_errors):
    write_method(body="ERROR = int(open('error.txt').read())")
    write_file("error.txt", "1")
    assert get_errors("--method mine.py --seeds 3") == [1, 1, 1]
    write_file("error.txt", "2")
    assert get_errors("--method mine.py --seeds 1") == [2]
    write_file("error.txt", "3")
    assert get_errors("--method mine.py --seeds 2 --resume") == [2, 3]
    for spelling in ("mine:train", "./mine.py:train", f"'{Path.cwd()}/mine.py'"):
        assert "0 to do" in run_command(f"bandit --method {spelling} --resume").stderr
    write_method(body="ERROR = 4")
    assert get_errors("--method mine.py --seeds 2 --resume") == [4, 4]


def test_resume_skips_a_later_run_that_stored_nothing(run_command, get_errors):
    write_method(body="ERROR = int(open('error.txt').read())")
    write_file("error.txt", "1")
    assert get_errors() == [1]
    write_file("error.txt", "invalid")
    run_command("bandit --method mine.py", status=1)
    assert get_errors("--method mine.py --resume") == [1]


@pytest.mark.slow
def test_child_process_imports_the_snapshot(get_errors):
    write_file("lab/error.txt", "1")
    top = "import multiprocessing\ndef read(): return int(open(__file__.replace('mine.py', 'error.txt')).read())"
    body = "open(__file__, 'w').write('def read(): return 2'); ERROR = multiprocessing.Pool(1).apply(read)"
    write_method("lab/mine.py", top=top, body=body)
    assert get_errors("--method lab/mine.py") == [1]


def test_resume_lets_separate_commands_fill_one_run(run_command):
    write_method(top="ERROR = 0")
    for seed in (0, 1):
        run_command(f"bandit --method mine.py --first-seed {seed} --resume")
    assert "2 already done, 0 to do" in run_command("bandit --method mine.py --seeds 2 --resume").stderr


@pytest.mark.parametrize(
    ("top", "body", "edited_path"),
    [
        ("from values import ERROR", "pass", "values.py"),
        ("", "from values import ERROR", "values.py"),
        ("from lab.values import ERROR", "pass", "lab/values.py"),
        ("", "from lab.values import ERROR", "lab/values.py"),
        ("from lab.linked.values import ERROR", "pass", "shared/values.py"),
        ("import sys; sys.path.insert(0, 'lab'); from values import ERROR", "pass", "lab/values.py"),
        ("import importlib; ERROR = importlib.import_module('lab.values').ERROR", "pass", "lab/values.py"),
    ],
)
def test_edit_to_imported_code_affects_only_the_next_command(get_errors, top, body, edited_path):
    for path in ("values.py", "lab/values.py", "shared/values.py"):
        write_file(path, "ERROR = 0")
    Path("lab/linked").symlink_to("../shared")
    write_file(edited_path, "ERROR = 1")
    write_method(top=top, body=f"{body}; open({edited_path!r}, 'w').write('ERROR = 2')")
    assert get_errors("--method mine.py --seeds 2 --resume") == [1, 1]
    assert get_errors("--method mine.py --seeds 2 --resume") == [2, 2]


def test_source_archive_holds_the_code_that_ran(get_errors):
    write_file("project/__init__.py", "")
    write_file("project/values.py", "ERROR = 1")
    write_method("project/mine.py", top="from .values import ERROR", body="open(__file__, 'w').close()")
    source = Path("project/mine.py").read_bytes()
    assert get_errors("--method project/mine.py --seeds 2") == [1, 1]
    with ZipFile(next(Path().rglob("source.zip"))) as archive:
        assert (archive.read("project/mine.py"), archive.read("project/values.py")) == (source, b"ERROR = 1")


def test_dynamic_import_works_unless_its_file_is_edited_during_the_sweep(run_command, get_errors):
    write_file("values.py", "ERROR = 1")
    write_method(body="ERROR = __import__('values').ERROR")
    assert get_errors() == [1]
    write_method(body="open('values.py', 'a').write('0'); ERROR = __import__('values').ERROR")
    assert "put `import values` at the top" in run_command("bandit --method mine.py", status=1).stderr


def test_two_modules_of_one_name_are_an_error(run_command):
    write_file("values.py", "ERROR = 1")
    write_file("lab/values.py", "ERROR = 2")
    write_method(body="import sys; sys.path.insert(0, 'lab'); from values import ERROR")
    assert "rename one of them" in run_command("bandit --method mine.py", status=1).stderr


@pytest.mark.parametrize(
    ("top", "body", "expected"),
    [
        ("import values", "values.SCALE = 3; ERROR = values.get_scale()", [3, 3]),
        ("CALLS = []", "CALLS.append(seed); ERROR = len(CALLS)", [1, 1]),
        ("import random; ERROR = random.randrange(100)", "pass", [49, 17]),
        ("import random; random.seed(0)", "ERROR = random.randrange(100)", [49, 17]),
        ("import pickle\nclass Model: error = 5", "ERROR = pickle.loads(pickle.dumps(Model())).error", [5, 5]),
        ("import threading; LOCK = threading.Lock()", "ERROR = LOCK.acquire()", [1, 1]),
        ("import pathlib", "ERROR = len(pathlib.Path(__file__).with_name('values.py').read_text().split())", [7, 7]),
    ],
    ids=[
        "module globals",
        "fresh module",
        "seeded import",
        "constant seed",
        "pickled class",
        "unpicklable global",
        "__file__",
    ],
)
def test_method_behaves_as_a_freshly_imported_module(get_errors, top, body, expected):
    write_file("lab/values.py", "SCALE = 1\ndef get_scale(): return SCALE")
    write_method("lab/mine.py", top=top, body=body)
    assert get_errors("--method lab/mine.py --seeds 2") == expected


def test_copies_with_the_same_code_cannot_run_together(run_command):
    write_method("first/mine.py")
    write_method("second/mine.py")
    assert "one at a time" in run_command("bandit --method first/mine.py second/mine.py", status=2).stderr


@pytest.mark.parametrize(
    "options",
    ["--param a=1,2 b=10,20", "--param a=1 2 --param b=10 20", "--param a=1 --param b=10 --param a=2 b=20 a=1"],
)
def test_params_run_every_combination(run_command, options):
    write_method(parameters=", a, *, b=0", body="ERROR = a + b")
    rows = run_command(f"bandit --method mine.py plain {options} --json").rows
    assert [row["train_error"] for row in rows] == [[11], [21], [12], [22], [2]]
    assert report(["results"]) == 0
    scores = pd.read_csv("results/report/scores.csv").query("method != 'plain'")
    assert sorted(scores.a + scores.b) == sorted(scores.train_error) == [11, 12, 21, 22]


@pytest.mark.parametrize(
    ("parameter", "text", "expected"),
    [
        ("x=0.5", "1", 1.0),
        ("x=0", "1e3", 1000),
        ("x=0", "-0.5", -0.5),
        ("x: float = 0", "3e-4", 3e-4),
        ("x=False", "TRUE", True),
        ("x=True", "0", False),
        ("x='adam'", "007", "007"),
        ("x: str", "1.10", "1.10"),
        ("x: int | None = 3", "none", None),
        ("x=None", "data/my file.npz", "data/my file.npz"),
        ("x=None", "[64, [1, 2], 64]", [64, [1, 2], 64]),
        ("x=None", '"a,b"', "a,b"),
        ("x=None", "a=b", "a=b"),
        ("**kwargs", "2", 2),
    ],
)
def test_param_takes_the_type_of_its_annotation_or_default(run_command, parameter, text, expected):
    value = "kwargs['x']" if "**" in parameter else "x"
    write_method(top="import json", parameters=f", {parameter}", body=f"ERROR = 0; json.dump({value}, open('x', 'w'))")
    assert run_command(f"bandit --method mine.py --param 'x={text}' --json").row["params"] == {"x": expected}
    assert Path("x").read_text() == json.dumps(expected)


def test_device_is_passed_and_recorded_only_if_the_method_asks_for_it(run_command, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    write_method("asks.py", parameters=", device='cpu'", body="ERROR = device == 'cuda:1'")
    write_method("ignores.py", parameters=", **kwargs", body="ERROR = len(kwargs)")
    rows = run_command("bandit --method asks.py ignores.py --device cuda:1 --jobs 1 --json").rows
    assert [(row["device"], row["train_error"]) for row in rows] == [("cuda", [1]), ("cpu", [0])]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("", "other.py", "there is no file"),
        ("", "'my lab/mine.py'", "my lab/mine.py"),
        ("", "other:train", "there is no module 'other'"),
        ("def fit(a, b, c): pass", "mine.py", "has no function train: it has fit"),
        ("def train(a): pass", "mine:train", "must take (demonstrations, env, seed)"),
        ("def train(", "mine.py", "SyntaxError"),
        ("\nimport no_such_library", "mine.py", "line 2"),
        ("raise SystemExit(3)", "mine.py", "SystemExit"),
        ("def train(a, b, c, rate): pass", "mine.py", "needs --param rate=VALUE"),
        ("def train(a, b, c, rate=1.0): pass", "mine.py --param lr=1", "which has rate"),
        ("def train(a, b, c, rate=1.0): pass", "mine.py --param rate", "takes NAME=VALUE"),
        ("def train(a, b, c, rate=1.0): pass", "mine.py --param rate=fast", "must be of type float"),
        ("def train(a, b, c, rate=1.0): pass", "mine.py --param rate=0,5", "decimal point"),
        ("def train(a, b, c, size=1): pass", "mine.py --param size=100,000", "thousands separator"),
        ("", "~nobody-here/mine.py", "there is no file"),
        ("def train(a, b, c, size: int = 1): pass", "mine.py --param size=1.5", "must be of type int"),
        ("def train(a, b, c, device): pass", "mine.py --param device=cpu", "use --device"),
        ("def train(a, b, c, factor=1): pass", "mine.py --factor 2", "use --param factor=VALUE"),
    ],
)
def test_unusable_method_or_param_prints_one_line(run_command, source, options, message):
    Path("mine.py").write_text(source)
    (line,) = run_command(f"bandit --method {options}", status=2).stderr.splitlines()
    assert message in line


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 3", "must return a function"),
        ("exit(0)", "SystemExit"),
        ("run_context.add_curve_point(1)", "needs a policy or a value"),
        ("ERROR = 0; run_context.fields['x'] = env", "not JSON serializable"),
    ],
)
def test_invalid_result_fails_only_its_seed(run_command, body, message):
    write_method(body=body, parameters=", run_context")
    assert message in run_command("bandit --method mine.py", status=1).stderr
