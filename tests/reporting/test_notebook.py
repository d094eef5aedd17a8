"""What the output of a notebook cell contains."""

import gzip
import re
from base64 import b64decode
from pathlib import Path

import topoviz
from topoviz.study import Answer
from topoviz.study.dataframes import AnswerList


def decompress_display(value):
    """Return a display's HTML, followed by the document in its iframe."""
    html = value._repr_html_()
    return html + gzip.decompress(b64decode(re.search(r"atob\(`(.+?)`", html)[1])).decode()


def test_displays_name_the_model_without_its_path_or_private_questions(tiny_study, tiny_model):
    directory = Path(tiny_model())
    analyses = [tiny_study.analyze("Who won?"), topoviz.analyze_question("Who won?", tiny_model())]
    for value, space in zip([*analyses, tiny_study], ["metric", "unit", "metric"], strict=True):
        html = decompress_display(value)
        assert f'"space":"{space}"' in html
        assert f'{directory.name}"' in html
        assert directory.parent.name not in html
    assert not [question for question in tiny_study.questions[:20] if question.text in html]


def test_analysis_repr_is_one_short_line(tiny_study):
    analysis = tiny_study.analyze("Who won?")
    assert repr(analysis) == (
        f"Analysis('Who won?', 4 layers, {len(analysis.tokens)} tokens, "
        f"{tiny_study.settings.rank} dimensions, p_ill_posed={analysis.p_ill_posed:.3f})"
    )


def test_table_shows_a_whole_response_as_text():
    html = AnswerList([Answer("Who?", "none", "<b>" + "x" * 200, "neither")])._repr_html_()
    assert "&lt;b&gt;" + "x" * 200 in html
