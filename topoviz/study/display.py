"""The hook through which Jupyter displays analyses and studies."""

from importlib import import_module

# The renderer imports this package, so it is imported by name when a display is requested.
RENDERER_MODULE = "topoviz.reporting.notebook"


class NotebookDisplay:
    """A mixin for the types that the renderer's `render_html` accepts."""

    def _repr_html_(self) -> str:
        return str(import_module(RENDERER_MODULE).render_html(self))
