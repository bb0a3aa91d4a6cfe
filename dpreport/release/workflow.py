"""The GitHub Actions workflow that puts the stored releases on GitHub Pages, with no data."""

import json
import os
import shlex
from pathlib import Path

from dpreport.config import DEFAULT_CONFIG

WORKFLOW = """\
# Copy this to .github/workflows/pages.yml, and set the source of Pages to GitHub Actions.
# It needs requirements.txt to pin your version of dpreport, as git+URL@COMMIT.
name: Pages

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: pages
  cancel-in-progress: false

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install --requirement requirements.txt
      - run: dpreport render --audience public
      - uses: actions/upload-pages-artifact@v5
        with:
          path: site

  deploy:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
"""


def workflow(config: Path | None) -> str:
    """The workflow for a config, whose path it gives from the top of the repository."""
    if config is None:
        return WORKFLOW
    path = config.resolve()
    top = next((x for x in path.parents if os.path.lexists(x / ".git")), path.parent)
    if (shown := path.relative_to(top)) == DEFAULT_CONFIG:
        return WORKFLOW
    command = f"dpreport render {shlex.quote(shown.as_posix())} --audience public"
    return WORKFLOW.replace("dpreport render --audience public", json.dumps(command))
