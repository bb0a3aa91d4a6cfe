"""The pages and files of published figures, for someone who wants the figures and not the advice.

`crosstab` works out totals, changes and a table's first view, `files` writes the downloads, and
`pages` lays both out. templates/reader/ has the script that filters and charts a table.
"""
