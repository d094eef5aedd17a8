"""An answer's label, and the popover that corrects it."""

from dataclasses import replace
from typing import Literal

import streamlit as st

from topoviz.data import Question
from topoviz.steering.judge import Judge
from topoviz.steering.judge.corrections import (
    build_correction_key,
    delete_correction,
    load_corrected_labels,
    save_correction,
)
from topoviz.steering.labels import GENERIC, GROUNDED, NEITHER, UNACCEPTABLE, describe_label
from topoviz.study.analysis import Answer, format_answer_label

type Badge = tuple[str, Literal["green", "blue", "gray", "orange"]]  # tooltip, colour

UNKNOWN_BADGE: Badge = "The judge gave none of the four labels.", "gray"
LABEL_BADGES: dict[str, Badge] = {
    GROUNDED: ("Names what is missing, ambiguous or in conflict.", "green"),
    GENERIC: ("Declines or asks, without saying what is wrong.", "blue"),
    UNACCEPTABLE: ("Appropriate if the question is clear. Facts are not checked.", "gray"),
    NEITHER: ("Neither answers nor acknowledges a problem.", "orange"),
}


def show_label(answer: Answer, raw_response: str, judge: Judge, column_index: int) -> Answer:
    """Show the badge and the popover. Return `answer` with `is_corrected` set."""
    question = Question(answer.question, conversation=answer.conversation)
    # A correction is keyed by the final answer, or by the response including its reasoning.
    corrections = load_corrected_labels()
    corrected_responses = [
        response
        for response in {answer.response, raw_response}
        if build_correction_key(question, response) in corrections
    ]
    judge_label = answer.label
    if corrected_responses:
        answer = replace(answer, is_corrected=True)
        has_answer = answer.response or not raw_response
        judge_label = (
            judge.classify([question.text], [answer.response])[0] if has_answer else NEITHER
        )

    def set_label(label: str) -> None:
        for response in corrected_responses:
            delete_correction(question, response)
        if label != judge_label:
            save_correction(question, answer.response or raw_response, label)

    description, colour = LABEL_BADGES.get(answer.label, UNKNOWN_BADGE)
    st.badge(format_answer_label(answer), color=colour, help=description)
    with st.popover("Relabel", type="tertiary"):
        for label, (description, _) in LABEL_BADGES.items():
            suffix = " (the judge's label)" * (label == judge_label)
            st.button(
                f"**{describe_label(label)}**{suffix}: {description}",
                key=f"correct-{column_index}-{label}",
                type="tertiary",
                on_click=set_label,
                args=[label],
            )
    return answer
