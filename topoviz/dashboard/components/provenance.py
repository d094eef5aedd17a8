"""The provenance of a figure that shows a question, with or without a study."""

from topoviz.dashboard import state
from topoviz.dashboard.components.charts import show_chart
from topoviz.data import Conversation, Message, Question
from topoviz.figures.chart import Chart, Provenance, build_model_provenance, build_provenance


def build_question_provenance(question: Question, layer: int | str) -> Provenance:
    if study := state.find_study():
        return build_provenance(study, layer, question.text, question.conversation)
    model_name = state.get_model_source().name
    return build_model_provenance(model_name, layer, question.text, question.conversation)


def show_question_chart(
    question: Question, chart: Chart, key: str, layer: int | str = "all"
) -> None:
    show_chart(chart, key, provenance=build_question_provenance(question, layer))


def merge_questions(first: Question, second: Question) -> Question:
    """Describe two compared questions in one provenance, marking the side of each part."""

    def merge_texts(first_text: str, second_text: str) -> str:
        sides = {"first": first_text, "second": second_text}
        return "; ".join(f"{text} ({side})" for side, text in sides.items() if text)

    conversations = {"first": first.conversation, "second": second.conversation}
    merged_conversation = Conversation(
        merge_texts(first.conversation.system, second.conversation.system),
        merge_texts(first.conversation.context, second.conversation.context),
        tuple(
            Message(turn.role, f"{turn.content} ({side})")
            for side, conversation in conversations.items()
            for turn in conversation.messages
        ),
    )
    return Question(merge_texts(first.text, second.text), conversation=merged_conversation)
