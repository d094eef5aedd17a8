"""Turn generated responses into judged answers."""

from collections.abc import Sequence

from topoviz.steering import GenerationRequest
from topoviz.steering.judge import Judge, load_judge
from topoviz.steering.reasoning import split_reasoning
from topoviz.study.analysis import Answer
from topoviz.study.samples import SampledAnswer


def label_responses(
    requests: Sequence[GenerationRequest], responses: Sequence[str], judge: Judge | None = None
) -> list[Answer]:
    """Judge the response to each request, by default with the built-in judge."""
    labels = (judge or load_judge()).label(
        [request.to_question() for request in requests], responses
    )
    return list(map(build_answer, requests, responses, labels, strict=True))


def build_answer(request: GenerationRequest, response: str, label: str) -> Answer:
    reasoning, final_answer = split_reasoning(response)
    intervention = request.intervention
    answer = Answer(
        request.question,
        request.method,
        final_answer,
        label,
        layer=request.hyperparameters.layer if request.hyperparameters else None,
        alpha=intervention.alpha if intervention and intervention.erased is None else None,
        k=request.hyperparameters.k if request.hyperparameters else None,
        norm=request.norm,
        conversation=request.conversation,
        reasoning=reasoning,
        vector_source=request.vector_source,
        neighbour_counts=request.neighbour_counts,
    )
    if sampling := request.sampling:
        return SampledAnswer(
            **vars(answer),
            temperature=sampling.temperature,
            seed=sampling.seed,
            sample=sampling.index,
        )
    return answer
