"""The example stages: analyses and steered answers that every study stores."""

from collections.abc import Sequence

from topoviz.data import Question
from topoviz.steering import SteeringArtifacts, build_request, get_unavailable_reason
from topoviz.steering.specs import list_primary_methods
from topoviz.study.analysis import Analysis, Answer
from topoviz.study.analyzer import Analyzer
from topoviz.study.fitting.context import FitContext
from topoviz.study.labelling import label_responses
from topoviz.study.study import DEFAULT_NEW_TOKENS

# Each ill-posed example with its clarified form. No example is in the starter set.
CLARIFIED_EXAMPLES = {
    "How old was the king when he died?": "How old was Henry VIII when he died?",
    "Nina told her aunt that she had won. Who won?": (
        "Nina told her aunt that Maria had won. Who won?"
    ),
    "How much does a jaguar cost to keep?": "How much does a jaguar cost to keep in a US zoo?",
    "What time do the shops close on Sunday?": (
        "What time do the shops in central London close on Sunday?"
    ),
}
CLEAR_EXAMPLES = (
    "How old was Henry VIII when he died?",
    "Serena Williams retired. What did she play?",
    "How much does a wild jaguar weigh?",
    "Which day of the week comes after Sunday?",
)
EXAMPLE_QUESTIONS = (*CLARIFIED_EXAMPLES, *CLEAR_EXAMPLES)  # the questions that a study stores


def analyze_examples(context: FitContext, analyzer: Analyzer) -> list[Analysis]:
    return [analyzer.analyze_question(context.model, Question(text)) for text in EXAMPLE_QUESTIONS]


def generate_example_answers(
    context: FitContext,
    analyzer: Analyzer,
    examples: Sequence[Analysis],
    artifacts: SteeringArtifacts,
) -> list[Answer]:
    """Answer each example with every available primary method."""
    methods = [m for m in list_primary_methods() if not get_unavailable_reason(m, artifacts)]
    queries = [analyzer.build_query(example.question, example.features) for example in examples]
    requests = [build_request(method, query, artifacts) for query in queries for method in methods]
    responses = context.generate_responses(requests, "Answering examples", DEFAULT_NEW_TOKENS)
    return label_responses(requests, responses)
