"""The manual's examples run, and its links, signatures and figures match the product."""

import inspect
import re
import shlex
import shutil
from annotationlib import Format
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest
from streamlit.runtime.pages_manager import PagesManager
from streamlit.testing.v1 import AppTest

import topoviz
from topoviz import reporting
from topoviz.cli.main import cli
from topoviz.data import Conversation
from topoviz.detection import specs as detector_specs
from topoviz.steering import METHOD_SPECS, Method
from topoviz.study import repository
from topoviz.study.evaluation.papers import get_paper_scores
from topoviz.topology import umap_worker

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
MARKDOWN_FILES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]
CODE_BLOCK = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)
BENCHMARK_TASKS = {"ambigqa": "binary", "situatedqa": "binary", "clamber": "subtype"}
FORMULA_FUNCTIONS = [
    "topology.projection.Projection",
    "topology.persistence.barcode",
    "topology.descriptors.mean_lifetime",
    "topology.descriptors.entropy",
    "topology.descriptors.top_five_share",
    "detection.probe.fit_probe",
    "steering.directions.mean_difference",
    "llm.hooks.Steerer",
    "detection.baselines.classify",
    "detection.baselines.info_gain",
    "detection.neurons.rank_by_weight",
    "detection.neurons.noise_curve",
    "steering.directions.principal_contrast",
    "steering.directions.masked",
]


def read_section(path, heading=None):
    """Return the text under a second-level `heading`, or the whole file."""
    text = path.read_text("utf-8")
    return text.split(f"\n## {heading}\n")[1].split("\n## ")[0] if heading else text


def find_code(text, language):
    return "\n".join(code for name, code in CODE_BLOCK.findall(text) if name == language)


def read_prose(path):
    return CODE_BLOCK.sub("", path.read_text("utf-8"))


def list_anchors(path):
    """Return the anchors that GitHub derives from the file's headings."""
    headings = re.findall(r"^#+ (.+)", read_prose(path), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def find_table_row(text, label):
    """Return the other cells of the first table row whose first cell starts with `label`."""
    row = next(line for line in text.splitlines() if line.startswith(f"| {label}"))
    return [cell.strip() for cell in row.split("|")[2:-1]]


def list_parameters(function):
    """Return each parameter's name, kind and default. A callable default is written as `...`."""
    # As strings, because some annotations name types that only the type checker imports.
    signature = inspect.signature(function, annotation_format=Format.STRING)
    return [
        (p.name, p.kind, ... if p.default is not p.empty and callable(p.default) else p.default)
        for p in signature.parameters.values()
        if p.name != "self"
    ]


def load_bundled_scores(name, task):
    study = topoviz.load_study(repository.BUNDLED_DIRECTORY / f"{name}.topoviz")
    return {score.detector: score for score in study.evaluate() if score.task == task}


@pytest.fixture
def read_example(tiny_study, tiny_model, question_file, tmp_path, monkeypatch):
    """Return a reader of example code, for which tiny substitutes replace the study and model."""
    monkeypatch.setenv("TOPOVIZ_CACHE", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    tiny_study.save("default", overwrite=True)
    shutil.copy(question_file, "my-questions.csv")

    def read_code(page, language, heading=None):
        code = find_code(read_section(DOCS / page, heading), language)
        return re.sub(r"HuggingFaceTB/[\w-]+", tiny_model(), code)

    return read_code


def test_python_examples_run(read_example):
    exec(read_example("python.md", "python"), namespace := {})
    assert namespace["scored"]["p_ill_posed"].between(0, 1).all()
    assert np.isfinite(namespace["accuracies"]).all()  # a fold that fails scores NaN
    assert topoviz.load_study("notebook").contents.sweep.outcomes["global"]


def test_conversation_examples_run(read_example):
    exec(read_example("conversations.md", "python"), namespace := {})
    assert "museum" in namespace["analysis"].conversation.context
    assert len(namespace["answers"][0].conversation.messages) == 2


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on PATH")
def test_paper_figure_example_runs(read_example):
    exec(read_example("export.md", "python"), {})
    assert Path("tree.pdf").read_bytes().startswith(b"%PDF")


def test_command_line_examples_run(read_example):
    for line in read_example("cli.md", "sh").splitlines():
        cli(shlex.split(line)[1:], standalone_mode=False)
    assert "Who won the final?" in Path("report.html").read_text("utf-8")
    assert len(Path("scores.csv").read_text("utf-8").splitlines()) == 129


def test_detector_example_is_fitted_and_scored(read_example, tiny_model, monkeypatch):
    spec = eval(read_example("contributing.md", "python", "Add a detector"), vars(detector_specs))
    monkeypatch.setitem(detector_specs.DETECTOR_SPECS, spec.name, spec)
    study = topoviz.fit_study("my-questions.csv", tiny_model(), steering=False)
    assert "last-layer" in {score.detector for score in study.evaluate()}
    [verdict] = study.score("Who won the final?", "last-layer")
    assert verdict.p_ill_posed == verdict.detectors["last-layer"] != verdict.detectors["combined"]


def test_steering_method_example_steers_and_sweeps(read_example):
    namespace = {}
    try:
        exec(read_example("contributing.md", "python", "Add a steering method"), namespace)
        [request] = namespace["study"].plan("Who won the final?", "sparse-global")
    finally:
        METHOD_SPECS.pop("sparse-global", None)
    assert (request.intervention.vectors != 0).sum() == 20
    assert [answer.method for answer in namespace["answers"]] == ["global", "sparse-global"]
    assert "sparse-global" in namespace["tuned"].contents.sweep.outcomes


def test_page_example_renders(read_example, tiny_study, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "pages", "pages")
    page_code = read_example("contributing.md", "python", "Add a page")
    Path("pages/tokens.py").write_text(page_code, "utf-8")
    app_code = (ROOT / "app.py").read_text("utf-8").replace('"Guide"', '"Guide", "Tokens"')
    Path("app.py").write_text(app_code, "utf-8")
    monkeypatch.setattr(repository, "BUNDLED_DIRECTORY", tmp_path / "absent")
    monkeypatch.setattr(umap_worker, "warm_up_umap", lambda: None)
    # AppTest would otherwise ignore the navigation that app.py defines.
    monkeypatch.setattr(PagesManager, "is_pages_directory_enabled", False)
    example = tiny_study.contents.examples[1]
    app = AppTest.from_file(str(tmp_path / "app.py"), default_timeout=120)
    app.query_params["q"] = example.question
    app.switch_page("pages/tokens.py").run()
    assert not app.exception
    assert list(app.dataframe[0].value["token"]) == example.tokens


def test_each_equation_has_its_function():
    paths = re.findall(r"`(\w+\.\w+\.\w+)`", read_section(DOCS / "method.md", "Formulas"))
    assert paths == FORMULA_FUNCTIONS
    assert all(callable(resolve_name(f"topoviz.{path}")) for path in paths)


def test_method_page_names_every_method_and_detector():
    text = read_section(DOCS / "method.md")
    assert not [name for name in (*Method, *detector_specs.Detector) if f"`{name}`" not in text]


def test_api_reference_matches_signatures():
    code = find_code(read_section(DOCS / "api.md"), "python")
    signatures = dict(re.findall(r"^([\w.]+)\((.*?)\)$", code, re.MULTILINE | re.DOTALL))
    public_names = {
        f"{module.__name__}.{name}" for module in (topoviz, reporting) for name in module.__all__
    }
    assert public_names - signatures.keys() == {"topoviz.Study", "topoviz.TopovizError"}
    default_types = {"Conversation": Conversation, "PaperStyle": reporting.PaperStyle}
    for path, parameters in signatures.items():
        documented = eval(f"(lambda {parameters}: None)", default_types)
        assert list_parameters(documented) == list_parameters(resolve_name(path)), path


@pytest.mark.parametrize("path", MARKDOWN_FILES, ids=lambda path: path.name)
def test_links_and_anchors_resolve(path):
    for link in re.findall(r"\]\((?!https?:)(.+?)\)", read_prose(path)):
        file_name, _, anchor = link.partition("#")
        target = path.parent / file_name if file_name else path
        assert target.is_file(), link
        assert not anchor or anchor in list_anchors(target), link


def test_readme_links_every_manual_page():
    manual = read_section(ROOT / "README.md", "Manual")
    assert not [path.name for path in DOCS.glob("*.md") if f"(docs/{path.name})" not in manual]


@pytest.mark.parametrize("page", ["architecture.md", "contributing.md"])
def test_source_paths_exist(page):
    paths = re.findall(r"`((?:topoviz|tests)/[\w/.]*)`", read_prose(DOCS / page))
    assert paths
    assert not [path for path in paths if not (ROOT / path).exists()]


@pytest.mark.parametrize(("column", "name"), list(enumerate(BENCHMARK_TASKS)))
def test_accuracy_tables_match_bundled_studies(column, name):
    task = BENCHMARK_TASKS[name]
    scores = load_bundled_scores(name, task)
    readme = read_section(ROOT / "README.md", "Results")
    results = read_section(DOCS / "results.md", "Detection")
    for detector in "length", "tf-idf", "topology", "metric-topology", "probe", "combined":
        expected = f"{100 * scores[detector].accuracy:.1f}"
        assert find_table_row(readme, f"`{detector}`")[column] == expected
        assert find_table_row(results, f"`{detector}`")[column].split()[0] == expected
    for paper, detector in ("topology", "topology"), ("neuron", "probe"):
        accuracy = get_paper_scores([name], task, detector).get(paper)
        expected = f"{100 * accuracy:.1f}" if accuracy else ""
        assert find_table_row(readme, f"The {paper} paper's own")[column] == expected
    assert scores["combined"].interval[0] < scores["probe"].interval[1]
