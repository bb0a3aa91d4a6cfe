"""Results in, pages out. Nothing here sees the data.

`site` lays the files out and `folder` writes them safely; `single` puts them in one file. `pages`
lists a release's pages, and `experiments` holds a module for each kind of experiment.

A page is a `view.View`: a template, the macros of templates/ui.html, charts from `charts` and
`figures`, and words from `wording`.
"""

from dpreport.report import notebook  # noqa: F401  (tells Jupyter how to show a report)
from dpreport.report.folder import check_destination
from dpreport.report.single import check_single_file, write_single_file
from dpreport.report.site import write_site

__all__ = ["check_destination", "check_single_file", "write_single_file", "write_site"]
