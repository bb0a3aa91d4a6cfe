"""Results in, pages out. Nothing here sees the data.

`writing` lays the files out, as a folder or as one file, and `folder` replaces a site safely.
`pages` lists a release's pages. `studies` and `products` hold those of each one.

A page is a `view.View`: a template, the macros of templates/ui.html, charts from `charts` and
`figures`, and words from `wording`.
"""
