"""No command loses a finished run, and a resumed run continues with its saved settings."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest
from command_line import parse_csv, read_tree, run_command, run_expecting_error

import dhdp
from dhdp.storage.output_directory import MANIFEST_FILE, open_output_directory

TOPICS = {"food": "bread flour oven e-mail the", "sport": "goal match team e-mail the"}
METHOD = "--method", "spm", "--set", "n_words=16"
OPTIONS = (
    *("--model", "dhdp", "--chains", 2, "--seed", 3, "--held-out", 0.2, "--set", "start=3"),
    *("--text-column", "text", "--label-column", "topic", "--id-column", "name"),
    *("--token-pattern", r"\S+", "--min-df", 2),
)


@pytest.fixture(autouse=True)
def skip_figures(monkeypatch):
    """Drawing takes most of a small run's time, and other tests cover it."""
    for name in ("sampler_report.draw_sampler_figures", "figure_sets.draw_evaluation_figures"):
        monkeypatch.setattr(f"dhdp.plot.report.{name}", Mock(return_value=[]))
    monkeypatch.setattr(
        "dhdp.plot.report.page.render_html", lambda context, _: repr(context["settings"])
    )


@pytest.fixture
def table(tmp_path):
    rng, rows = np.random.default_rng(0), ["name,topic,text"]
    for index, topic in enumerate(list(TOPICS) * 10):
        words = " ".join(rng.choice(TOPICS[topic].split(), 12))
        rows.append(f"{topic} {index},{topic},{words} rare{index}")
    (tmp_path / "news.csv").write_text("\n".join(rows))
    return tmp_path / "news.csv"


@pytest.fixture
def sampling_run(table, tmp_path):
    (tmp_path / "stop.txt").write_text("the")
    options = *OPTIONS, "--stop-words", tmp_path / "stop.txt", "--sweeps", 6
    run_command("sample", table, *options, "-o", tmp_path / "run")
    return tmp_path / "run"


def check_refused(directory, message, *arguments):
    before = read_tree(directory)
    assert message in run_expecting_error(*arguments)
    assert read_tree(directory) == before


def test_group_tables_and_terminal_output_recover_the_topics(table, tmp_path):
    run = tmp_path / "run"
    columns = "--text-column", "text", "--label-column", "topic", "--id-column", "name"
    output = run_command("sample", table, *columns, "--sweeps", 40, "--groups", 2, "-o", run).stdout
    documents = parse_csv(run / "documents.csv")
    assert list(documents[0]) == ["document", "label", "group", "proportion"]
    assert [row["document"] for row in documents[:2]] == ["food 0", "sport 1"]
    group_by_label = {row["label"]: row["group"] for row in documents}
    assert all(row["group"] == group_by_label[row["label"]] for row in documents)
    assert all(0.5 < float(row["proportion"]) <= 1 for row in documents)

    food = parse_csv(run / "groups.csv")[int(group_by_label["food"])]
    assert {"bread", "flour", "oven"} <= set(food["top_words"].split()[:6])
    assert food["documents"] == "10" and food["top_documents"].count('"food ') == 5
    for row in parse_csv(run / "class-groups.csv"):
        assert float(row[f"group_{group_by_label[row['label']]}"]) > 0.8
    control = parse_csv(run / "class-information.csv")[0]
    assert float(control["class_information"]) > 0.5 > float(control["shuffled_class_information"])
    assert output.startswith("group") and "with shuffled labels: 0." in output
    assert re.search(r"food \d+: (bread|flour|oven|e-mail|the) ", output)


def test_tables_hold_the_models_values_without_dense_components(table, tmp_path, monkeypatch):
    table.write_text(table.read_text().replace("food 0", '"=a,""b"""').replace("oven", "=oven"))
    options = "--text-column", "text", "--id-column", "name", "--token-pattern", r"\S+"
    with monkeypatch.context() as patch:
        patch.setattr("dhdp.workflows.sampling_tables._BLOCK_CELLS", 20)
        patch.delattr(dhdp.HDP, "components_")
        run_command("sample", table, *options, "--sweeps", 30, "-o", tmp_path / "run")
    model = dhdp.load(tmp_path / "run/model.dhdp")
    rows = [list(row.values()) for row in parse_csv(tmp_path / "run/proportions.csv")]
    assert rows[0][0] == """'=a,"b\""""
    np.testing.assert_allclose(np.array(rows)[:, 1:].astype(float), model.proportions_, atol=1e-7)
    rows = parse_csv(tmp_path / "run/theme-words.csv")
    assert len(rows) == model.estimate().word_counts.nnz and "'=oven" in str(rows)
    for row in rows:
        cell = int(row["theme"]), model.vocabulary_.index(row["word"].removeprefix("'"))
        assert float(row["probability"]) == pytest.approx(model.components_[cell], abs=1e-9)
        assert float(row["tokens"]) == pytest.approx(model.estimate().word_counts[cell], abs=0.01)


def test_plot_cuts_again_and_a_run_keeps_its_group_count(table, tmp_path):
    run, sample = tmp_path / "run", ("sample", table, "--text-column", "text")
    run_command(*sample, "--sweeps", 5, "--groups", 3, "-o", run)
    before = read_tree(run)
    run_command("plot", run, "--groups", 1, "-o", run)
    assert {row["group"] for row in parse_csv(run / "documents.csv")} == {"0"}
    run_command("plot", run, "-o", run)
    assert read_tree(run) == before
    run_command(*sample, "--resume", "--sweeps", 7, "-o", run)
    assert len(parse_csv(run / "groups.csv")) == 3
    assert "cannot be cut into 999" in run_command("plot", run, "--groups", 999, "-o", run).stderr
    check_refused(run, "at least 1; got 0", "plot", run, "--groups", 0, "-o", run)
    check_refused(run, "at least 1; got 0", *sample, "--overwrite", "--groups", 0, "-o", run)


def test_only_a_sampling_run_has_groups(default_classifier, tmp_path):
    dhdp.save(default_classifier, tmp_path / "model")
    message = run_expecting_error("plot", tmp_path / "model", "--groups", 2, "-o", tmp_path / "out")
    assert "only a sampling run has groups" in message


def test_outputs_name_documents_by_id(sampling_run):
    rows = parse_csv(sampling_run / "proportions.csv")
    assert len(rows) == 16
    for row in rows:
        topic, index = row["document"].split()
        assert row["label"] == topic == list(TOPICS)[int(index) % 2]
    top_documents = shlex.split(parse_csv(sampling_run / "themes.csv")[0]["top_documents"])
    assert top_documents[0] == max(rows, key=lambda row: float(row["theme_0"]))["document"]
    words = {row["word"] for row in parse_csv(sampling_run / "theme-words.csv")}
    assert words == {"bread", "flour", "oven", "goal", "match", "team", "e-mail"}


@pytest.mark.parametrize(
    "files, source, options, expected",
    [
        ({"a.txt": "red fox\n\nblue jay\n"}, "a.txt", [], ["1", "3"]),
        ({"d/x/1.txt": "red fox", "d/y/2.txt": "blue jay"}, "d", [], ["x/1.txt", "y/2.txt"]),
        ({"a.csv": "word,p,q\nfox,1,2\njay,3,0\nowl,1,1"}, "a.csv", ["--transpose"], ["p", "q"]),
    ],
)
def test_outputs_name_documents_by_line_file_or_column(tmp_path, files, source, options, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    run_command("sample", tmp_path / source, *options, "--sweeps", 2, "-o", tmp_path / "run")
    assert [row["document"] for row in parse_csv(tmp_path / "run/proportions.csv")] == expected


def test_output_inside_a_directory_of_documents_is_refused(tmp_path):
    (tmp_path / "1.txt").write_text("red fox")
    check_refused(tmp_path, "inside the corpus", "sample", tmp_path, "-o", tmp_path / "run")


@pytest.mark.parametrize("repeated", [(), ("--min-df", 2, "--chains", 2), OPTIONS])
def test_resume_takes_its_settings_from_the_checkpoint(sampling_run, table, tmp_path, repeated):
    options = *OPTIONS, "--stop-words", tmp_path / "stop.txt", "--sweeps", 30
    run_command("sample", table, *options, "-o", tmp_path / "expected")
    (tmp_path / "stop.txt").unlink()
    (tmp_path / "copy").mkdir()
    shutil.copy(sampling_run / "model.dhdp", tmp_path / "copy")
    for directory in (sampling_run, tmp_path / "copy"):
        run_command("sample", table, *repeated, "--resume", "--sweeps", 30, "-o", directory)
        run_command("sample", table, "--resume", "-o", directory)
        assert read_tree(directory) == read_tree(tmp_path / "expected")


def test_resume_refuses_contradicting_options(sampling_run, table):
    command = "sample", table, "--resume", "-o", sampling_run
    for options, message in {
        "--model=hdp": "holds a DHDP, not a HDP",
        "--chains=1": "n_chains=2, not 1",
        "--seed=0": "random_state=3, not 0",
        "--set=start=400": "start=3, not 400",
        "--sweeps=5": "already run 6 sweeps",
        "--held-out=0": "another --held-out",
        "--min-df=1": "another --min-df",
        "--stop-words=english --token-pattern=\\w+": "another --token-pattern or --stop-words",
        "--label-column=name": "in its labels",
    }.items():
        check_refused(sampling_run, message, *command, *options.split())
    table.write_text(table.read_text().replace("bread", "goal"))
    check_refused(sampling_run, "another corpus", *command)


def test_resume_keeps_the_vocabulary_and_labels(tmp_path):
    for name, text in {"c.ldac": "1 0:3\n1 1:2", "words": "fox\njay", "labels": "x\ny"}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "other").write_text("p\nq")
    run = tmp_path / "run"
    command = "sample", tmp_path / "c.ldac", "--resume", "-o", run
    files = "--vocabulary", tmp_path / "words", "--labels", tmp_path / "labels"
    run_command(*command, *files, "--sweeps", 2)
    for name in ("vocabulary", "labels"):
        check_refused(run, f"not 'p', in its {name}", *command, f"--{name}", tmp_path / "other")
    run_command(*command, "--sweeps", 4)
    assert dhdp.load(run / "model.dhdp").vocabulary_ == ["fox", "jay"]
    assert [row["label"] for row in parse_csv(run / "proportions.csv")] == ["x", "y"]


@pytest.mark.parametrize(
    "option",
    [
        "--checkpoint-every=-1",
        "--held-out=1",
        "--text-column=missing",
        f"--chains={10**24}",
        f"--sweeps={10**24}",
        f"--set=start={10**24}",
        f"--set=eta={10**400}",
        f"--set=thin={'9' * 5000}",
        f"--set=alpha={'-' * 100_000}1",
        f"--set=alpha={'[' * 500}",
        "--set=start=1e999",
        "--set=start=[1]",
        "--set=gamma=1j",
        r"--set=burn_in='\d'",
        "--set=n_swepes=3",
    ],
    ids=lambda option: option[:24],
)
def test_a_refused_overwrite_changes_nothing(sampling_run, table, option):
    command = "sample", table, "--text-column", "text", "--overwrite", "-o", sampling_run
    check_refused(sampling_run, "error: ", *command, option)


def test_an_overwritten_run_stays_until_its_replacement_is_complete(
    sampling_run, table, monkeypatch
):
    before = read_tree(sampling_run)
    del before[MANIFEST_FILE]
    command = "sample", table, "--text-column", "text", "-o", sampling_run
    with monkeypatch.context() as patch:
        patch.setattr("dhdp.plot.report.page.render_html", Mock(side_effect=KeyboardInterrupt))
        run_command(*command, "--overwrite", "--sweeps", 9, status=130)
    assert before.items() <= read_tree(sampling_run).items()
    run_command(*command, "--resume")
    expected = {*before, MANIFEST_FILE} - {"class-groups.csv", "class-information.csv"}  # no labels
    assert {path.name for path in sampling_run.iterdir()} == expected
    assert dhdp.load(sampling_run / "model.dhdp").trace_["n_themes"].shape == (4, 9)
    assert json.loads((sampling_run / "summary.json").read_text())["model"] == "HDP"


def test_no_command_replaces_a_run_of_another_type(
    sampling_run, table, sample_directories, tmp_path
):
    images, evaluation = sample_directories[0], tmp_path / "evaluation"
    run_command("evaluate", images, *METHOD, "-o", evaluation)
    shutil.copy(sampling_run / "model.dhdp", tmp_path / "copied.dhdp")
    (tmp_path / "trained").mkdir()
    shutil.copy(evaluation / "first-split.dhdp", tmp_path / "trained/model.dhdp")
    sample = "sample", table, "--text-column", "text", "--overwrite", "-o"
    for message, *command in (
        ("holds an earlier evaluation", *sample, evaluation),
        ("holds a PyramidClassifier", *sample, tmp_path / "trained"),
        ("holds an earlier sampling run", "evaluate", images, *METHOD, "-o", sampling_run),
        ("holds an earlier sampling run", "demo", "-o", sampling_run),
        ("holds a run whose report", "plot", evaluation, "-o", sampling_run),
        ("holds a run whose report", "plot", sampling_run, "-o", evaluation),
        ("belongs to a sampling run", "train", images, "-o", sampling_run / "model.dhdp"),
        ("belongs to a sampling run", "train", images, "-o", tmp_path / "copied.dhdp"),
        ("or an evaluation", "train", images, "-o", evaluation / "first-split.dhdp"),
    ):
        check_refused(tmp_path, message, *command)

    # A trained model may share an evaluation's directory, and be trained again.
    for _ in range(2):
        run_command("train", images, *METHOD, "-o", evaluation / "model.dhdp")
    run_command("evaluate", images, *METHOD, "--set", "n_words=8", "-o", evaluation)
    assert dhdp.load(evaluation / "model.dhdp").n_words == 16
    assert dhdp.load(evaluation / "first-split.dhdp").n_words == 8


def test_a_second_process_is_refused(table, tmp_path):
    with open_output_directory(tmp_path / "run"):
        command = [sys.executable, "-m", "dhdp", "sample", table, "-o", tmp_path / "run"]
        process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 2
    assert (
        process.stderr
        == f"error: {tmp_path / 'run'}: another dhdp run is writing to this directory\n"
    )
