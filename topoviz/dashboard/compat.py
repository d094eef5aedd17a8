"""Every call to a private Streamlit API. Check this module before raising the Streamlit pin."""

from pathlib import Path

from streamlit.components.v1.custom_component import CustomComponent
from streamlit.runtime import get_instance
from streamlit.runtime.pages_manager import PagesManager
from streamlit.runtime.scriptrunner import get_script_run_ctx


def disable_pages_directory() -> None:
    """Route every run through app.py.

    Until it has seen `st.navigation`, a new server runs a linked file of pages/ directly.
    """
    PagesManager.uses_pages_directory = False


def is_history_navigation() -> bool:
    """Return whether the browser's Back or Forward button started this run."""
    context = get_script_run_ctx()
    return context is not None and context.is_history_navigation


def reload_history_parameters() -> bool:
    """After Back or Forward, restore all of the URL's parameters and return True.

    Streamlit drops each parameter that a widget of the page just left was also bound to.
    """
    context = get_script_run_ctx()
    if context is None or not context.is_history_navigation:
        return False
    with context.session_state.query_params() as parameters:
        parameters.populate_from_query_string(context.query_string)
        parameters.set_initial_query_params_from_current()
        parameters._send_query_param_msg()
    return True


def serve_directory(name: str, directory: Path) -> str:
    """Serve the files in `directory` as the component `name`, and return their base URL."""
    # The public `declare_component` would first search every loaded module for its caller.
    component = CustomComponent(name, str(directory))
    get_instance().component_registry.register_component(component)
    return f"component/{component.name}"
