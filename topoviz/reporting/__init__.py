"""Tables, HTML reports, exports for papers, and the board."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from topoviz.reporting.paper.animation import render_animation
    from topoviz.reporting.paper.export import export_study
    from topoviz.reporting.paper.renderer import render_figure
    from topoviz.reporting.paper.style import PaperStyle
    from topoviz.reporting.tables.latex import render_latex_table

__all__ = ["PaperStyle", "export_study", "render_animation", "render_figure", "render_latex_table"]
_MODULES = {
    "PaperStyle": "paper.style",
    "export_study": "paper.export",
    "render_animation": "paper.animation",
    "render_figure": "paper.renderer",
    "render_latex_table": "tables.latex",
}


def __getattr__(name: str) -> object:
    # Imported lazily, so that a page that shows one table does not load every figure module.
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
