site_name: parzax
theme: readthedocs
exclude_docs: fence_doctests*
plugins:
  - search
  - include-markdown
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_source: false
            extensions: [docs/fence_doctests.py]
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
nav:
  - Getting started: [index.md, questions.md]
  - User guide: [bayes-risk.md, regression.md, text.md, encoders.md, annotations.md, tables.md, dependence.md, protocols.md, classifier.md, automatic-density.md, density.md]
  - How-to: [priors.md, networks.md, paper.md, devices.md, other-libraries.md]
  - Methods: [estimator.md, mathematics.md, experiments.md]
  - Reference: [api.md, commands.md, file-format.md, limits.md, glossary.md, benchmarks.md, changelog.md]
  - development.md
