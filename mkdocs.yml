site_name: logitkit
site_description: Logistic regression that is right at its defaults, fast, and reports what R reports.
strict: true
# Pages are plain files, so the site also opens from a folder.
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/site_hooks.py]
extra_css: [site.css]

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Coming from:
      - scikit-learn: scikit-learn.md
      - statsmodels and R: statsmodels-and-r.md
  - Method:
      - model.md
      - fitting.md
      - inference.md
      - separation.md
      - Penalties and paths: penalties.md
      - multinomial.md
  - Data:
      - formulas.md
      - data.md
      - Scale: scale.md
      - gpu.md
  - Using a model:
      - evaluation.md
      - report.md
      - export.md
  - Reference:
      - api.md
      - command-line.md
      - model-file.md
  - The project:
      - benchmarks.md
      - stress-tests.md
      - architecture.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, search.highlight]

markdown_extensions:
  - toc:
      permalink: true
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          # The source is read, not imported, so the lazy exports are found by their imports
          # under TYPE_CHECKING.
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            line_length: 88
            separate_signature: true
            members_order: source
            filters: ["!^_"]
