site_name: gameagents
site_dir: build/site
use_directory_urls: false  # so that the site can be read from disk
strict: true
theme:
  name: readthedocs
  highlightjs: false  # which would be loaded from the internet
extra_css: [tables.css]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., plugins]
          options:
            docstring_style: null
            filters: ["!^_"]
            merge_init_into_class: true
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
nav:
  - Getting started:
      - index.md
      - tutorial.md
      - learner-tutorial.md
      - walkthrough.md
      - migrating.md
  - How to:
      - configuration.md
      - runs.md
      - learners.md
      - replays.md
      - zoo.md
      - games.md
      - several-players.md
      - search.md
      - plugins.md
      - remote.md
      - curriculum.md
      - sac.md
      - constrained.md
      - hippo.md
      - population.md
      - federated.md
      - cluster.md
      - sweeps.md
      - export.md
      - ntuple.md
  - StarCraft II:
      - starcraft2.md
      - smac.md
      - starcraft2-scenarios.md
      - starcraft2-programs.md
      - starcraft2-replays.md
      - starcraft2-fidelity.md
  - Reference:
      - commands.md
      - settings.md
      - models.md
      - policy-gradient.md
      - q-learning.md
      - formats.md
      - api.md
      - glossary.md
      - benchmarks.md
  - contributing.md
