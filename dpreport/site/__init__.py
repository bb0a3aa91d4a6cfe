"""Results in, pages out. Nothing here sees the data.

`writing` lays the files out, as a folder or as one file, and `folder` replaces either safely.
`pages` and `downloads` are those of a release, and `reader` those of its published figures.
`products` and `studies` hold their own, as do the folders of the same names in templates/.
`features` says what each adds to a site.

A page is a `view.View`: a template, the macros of templates/ui.html, charts from `charts` and
`figures`, and words from `wording`.
"""
