"""The method explained on the current question, and a glossary."""

import streamlit as st

from topoviz.dashboard.components.questions import analyze_topology, input_question
from topoviz.dashboard.components.spaces import select_space
from topoviz.dashboard.components.topology import show_linked_views, to_selected_space
from topoviz.dashboard.state import find_study, get_layer
from topoviz.study.evaluation.aggregates import compute_length_shares
from topoviz.topology import DESCRIPTORS, Space

DESCRIPTOR_DEFINITIONS = {
    "mean lifetime": "The mean bar length: how spread out the tokens are.",
    "entropy": "1 if all bars are equally long; lower if a few dominate.",
    "top-five share": "The five longest bars' share of the total: how much lies in a few gaps.",
}
GLOSSARY = {
    "Ill-posed question": "One that cannot be answered as asked: ambiguous, underspecified or "
    "contradictory.",
    "Hidden state": "The vector that represents one token after one layer.",
    "Residual stream": "The running sum that every layer reads and adds to. A hidden state is its "
    "value at one token and layer.",
    "Point cloud": "The hidden states of a question's tokens at one layer, one point per token.",
    "Paper's space": "The raw hidden states, after the study's PCA. A token with a huge norm can "
    "dominate its point clouds.",
    "Trained metric": "A linear map of each layer's unit-length hidden states, trained on the "
    "study's labels so that the barcode tells ill-posed from clear.",
    "Isolated word": "The word that merges last under the trained metric, on average over the "
    "layers. Every question has one, even a clear one.",
    "Filtration value (ε)": "The distance up to which two points are joined by an edge.",
    "Connected component": "A set of points linked by edges at a given ε. H0 persistence records "
    "the ε at which each one merges into another.",
    "H1 feature": "A loop of edges around a hole. It is born at the ε that closes the loop, and "
    "dies at the ε that fills the hole.",
    "Linear probe": "A logistic regression from hidden states or descriptors to a label.",
    "Out of distribution": "Far from the study's training questions, so that the predicted "
    "probability is unreliable.",
    "Intervention": "A change to the residual stream while the model runs. The weights stay fixed.",
    "Steering vector": "The vector that an intervention adds to the residual stream, times α.",
    "D+ and D−": "The training examples on which the model abstains, and those that it answers.",
    "False abstention rate": "The fraction of clear questions on which the model declines or asks "
    "for clarification instead of answering.",
}

st.title("From a question to a barcode")
question = input_question(toolbar=(toolbar := st.container(horizontal=True)))
with toolbar:
    study, space = find_study(), select_space()
with st.container():
    analysis = to_selected_space(analyze_topology(question))
layer_count, token_count, dimension_count = analysis.clouds.shape
mapping = {
    Space.METRIC: "Mapped by a metric trained on labels to",
    Space.UNIT: "Scaled to unit length in",
    Space.PAPER: "Reduced by PCA to" if study else "In all of its",
}[space]

cloud_column, tree_column, barcode_column = st.columns(3)
cloud_column.markdown(
    f"**1. The point cloud.** At every layer each token has a hidden state. {mapping} "
    f"{dimension_count} dimensions, this question is {token_count} points. "
    "*Play the layers to see them move.*"
)
tree_column.markdown(
    "**2. The minimum spanning tree.** Join any two tokens closer than the filtration value ε, "
    "and let ε grow. The edges that merge connected components form the tree. "
    "*Play ε to see it form.*"
)
barcode_column.markdown(
    f"**3. The barcode.** Each merge ends one component's bar, so there are "
    f"{token_count - 1}, as long as the tree's edges. This is H0 persistence. "
    "*Click a bar to see what it merges.*"
)
show_linked_views(analysis)

layer = get_layer(layer_count)
st.markdown(f"**4. The descriptors.** Three numbers sum up the barcode. At layer {layer}:")
values = analysis.descriptors[layer - 1]
length_notes = [""] * len(DESCRIPTORS)
if study:
    length_notes = [
        f" In this study, the token count explains {share:.0%} of its variance."
        for share in compute_length_shares(study.contents, space)[layer - 1]
    ]
for column, name, value, note in zip(st.columns(3), DESCRIPTORS, values, length_notes, strict=True):
    column.metric(name.capitalize(), f"{value:.3g}")
    column.caption(DESCRIPTOR_DEFINITIONS[name] + note)

st.markdown(
    f"**5. What they are for.** The three numbers of all {layer_count} layers make a "
    "question's *topology vector*. A linear probe on it detects ill-posed questions, and *local* "
    "steering uses the one in the paper's space to retrieve similar examples. It can also vary "
    "with the token count, so every score here is shown with a token-count baseline."
)
st.page_link("pages/layers.py", label="See these numbers across layers", icon=":material/timeline:")

st.subheader("Glossary", anchor="glossary")
st.markdown("\n".join(f"- **{term}.** {definition}" for term, definition in GLOSSARY.items()))
