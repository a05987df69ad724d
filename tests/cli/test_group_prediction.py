"""`dhdp predict` with a sampler of documents, and grids of such samplers."""

import json
import threading

import pytest
from command_line import parse_csv, read_tree, run_command, run_expecting_error

import dhdp
from dhdp.workflows import checkpoints, sampling_plans
from shapemask.runtime.parallel import current_interrupt

TOPICS = {"food": "bread cheese apple soup", "sport": "goal match team score"}
COLUMNS = "--text-column", "text", "--label-column", "topic", "--id-column", "name"
SHORT = "--sweeps", 20, "--chains", 2


@pytest.fixture(autouse=True)
def skip_figures(monkeypatch):
    monkeypatch.setattr("dhdp.plot.report.sampler_report.draw_sampler_figures", lambda *_: [])


@pytest.fixture
def table(tmp_path):
    rows = [
        f"{topic}{n},{topic},{f'{text} ' * 5}" for topic, text in TOPICS.items() for n in range(9)
    ]
    (tmp_path / "table.csv").write_text("\n".join(["name,topic,text", *rows]))
    return tmp_path / "table.csv"


@pytest.fixture
def run(table, tmp_path):
    run_command("sample", table, *COLUMNS, *SHORT, "-o", tmp_path / "run")
    return tmp_path / "run"


def predict_groups(run, *arguments):
    rows = parse_csv(run_command("predict", run / "model.dhdp", *arguments).stdout)
    return {row["document"]: row["group"] for row in rows}


def test_new_documents_get_the_runs_groups_in_any_layout(run, table, tmp_path):
    expected = {row["document"]: row["group"] for row in parse_csv(run / "documents.csv")}
    food, sport = expected["food0"], expected["sport0"]
    assert food != sport
    assert predict_groups(run, table) == expected
    for name, text, options, groups in (
        ("a.txt", "The Team scored a goal\nBread and soup", [], {"1": sport, "2": food}),
        ("b.csv", "text,year\ngoal team,1\nsoup apple,2", [], {"2": sport, "3": food}),
        ("c.jsonl", '{"body": "apple soup"}', ["--text-column", "body"], {"1": food}),
    ):
        (tmp_path / name).write_text(text)
        assert predict_groups(run, tmp_path / name, *options) == groups
    both = predict_groups(run, tmp_path / "a.txt", tmp_path / "b.csv")
    assert both[f"{tmp_path / 'a.txt'}:2"] == both[f"{tmp_path / 'b.csv'}:3"] == food


def test_predict_follows_the_latest_cut_of_the_run(run, table):
    run_command("plot", run, "--groups", 1, "-o", run)
    assert set(predict_groups(run, table).values()) == {"0"}
    assert set(predict_groups(run, table, "--groups", 2).values()) == {"0", "1"}


def test_ldac_needs_no_vocabulary_and_may_be_narrower(tmp_path):
    (tmp_path / "old.ldac").write_text("2 0:9 1:9\n2 2:9 3:9\n" * 8)
    (tmp_path / "new.ldac").write_text("1 0:5\n")
    run_command("sample", tmp_path / "old.ldac", *SHORT, "-o", run := tmp_path / "run")
    expected = parse_csv(run / "documents.csv")[0]["group"]
    assert predict_groups(run, tmp_path / "new.ldac") == {"1": expected}


def test_options_of_the_other_model_type_are_refused(run, table, default_classifier, tmp_path):
    dhdp.save(default_classifier, tmp_path / "classifier.dhdp")
    assert "--groups" in run_expecting_error(
        "predict", tmp_path / "classifier.dhdp", table, "--groups=2"
    )
    command = "sample", table, "--features=dense", "-o", tmp_path / "other"
    assert "`features` applies only to images" in run_expecting_error(*command)


def test_a_grid_reads_its_corpus_once_and_resumes_exactly(table, tmp_path, monkeypatch):
    command = "sample", table, *COLUMNS, *SHORT, "--grid", "model=hdp,dhdp", "--grid", "eta=0.1,1"
    reads, read_corpus = [], sampling_plans.read_corpus
    monkeypatch.setattr(
        sampling_plans, "read_corpus", lambda *a, **k: reads.append(1) or read_corpus(*a, **k)
    )
    run_command(*command, "--jobs", 2, "-o", tmp_path / "expected")
    assert len(reads) == 1
    summary = json.loads((tmp_path / "expected/dhdp,eta=0.1/summary.json").read_text())
    assert (summary["model"], summary["settings"]["eta"]) == ("DHDP", 0.1)

    def interrupt_linked_runs(model, path, seconds):
        if isinstance(model, dhdp.DHDP):
            next(model.sweeps(every=7))
            dhdp.save(model, path)
            raise KeyboardInterrupt
        checkpoints.run_with_checkpoints(model, path, seconds)

    command = *command, "--jobs", 2, "-o", tmp_path / "grid"
    with monkeypatch.context() as patch:
        patch.setattr("dhdp.workflows.sampling.run_with_checkpoints", interrupt_linked_runs)
        run_command(*command, status=130)
    assert "--resume" in run_expecting_error(*command)
    run_command(*command, "--resume")
    assert read_tree(tmp_path / "grid") == read_tree(tmp_path / "expected")


def test_a_concurrent_run_saves_and_stops_when_interrupted(table, tmp_path):
    corpus, interrupt, outcomes = dhdp.read_corpus(table, text_column="text"), threading.Event(), []
    interrupt.set()

    def fit_model():
        with current_interrupt.set(interrupt), pytest.raises(KeyboardInterrupt):
            dhdp.fit_with_checkpoints(dhdp.HDP(n_sweeps=10**6), corpus, path=tmp_path / "model")
        outcomes.append(dhdp.load(tmp_path / "model").trace_["n_themes"].shape[1])

    (thread := threading.Thread(target=fit_model)).start()
    thread.join()
    assert 0 < outcomes[0] < 10**6
