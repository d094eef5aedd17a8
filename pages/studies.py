"""List, fit, evaluate, import and export studies, score files and download datasets."""

import streamlit as st

from topoviz.dashboard.components.dataset_list import show_dataset_list
from topoviz.dashboard.components.evaluation_form import show_evaluation_form
from topoviz.dashboard.components.fit_form import show_fit_form
from topoviz.dashboard.components.job_list import show_job_list
from topoviz.dashboard.components.scoring import show_score_form
from topoviz.dashboard.components.study_list import show_import_form, show_study_list
from topoviz.dashboard.components.text import display_errors

TABS = {
    "On this machine": show_study_list,
    "Fit a study": show_fit_form,
    "Evaluate": show_evaluation_form,
    "Score a file": show_score_form,
    "Import": show_import_form,
    "Datasets": show_dataset_list,
}

st.title("Studies", anchor=False)
st.space("xxsmall")
# A fixed container keeps the tabs' index, and so their uploads, when the job list changes.
with st.container():
    show_job_list()
tabs = st.tabs(list(TABS), key="studies_tab", on_change="rerun", bind="query-params")
for tab, show_tab in zip(tabs, TABS.values(), strict=True):
    if tab.open:
        with tab, display_errors():
            show_tab()
