site_name: FLEAD
site_description: Train a model from annotators who disagree, on labels that stay on their computers
site_dir: build/site
strict: true
validation:
  links:
    absolute_links: warn
    unrecognized_links: warn
    anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
# The pages are read in the repository too, where an <img> is found from the page's own folder.
use_directory_urls: false

markdown_extensions:
  - md_in_html
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 4}

nav:
  - Quick start: index.md
  - Concepts: concepts.md
  - Guides:
      - For annotators: annotators.md
      - For operators: operators.md
      - Links and crowds: links.md
      - Choosing how to train: training.md
      - A study's report: report.md
      - Deploying and monitoring: deploying.md
      - Comparing methods: lab.md
      - The Python API: python-api.md
  - Privacy:
      - What is protected: privacy.md
      - Secure sums: secure-aggregation.md
      - For an ethics board: ethics-board.md
  - Reference:
      - Label files: label-files.md
      - Tasks: tasks.md
      - Settings and commands: reference.md
      - Methods, metrics and data sets: methods.md
      - Benchmarks: benchmarks.md
      - Architecture and formats: architecture.md
