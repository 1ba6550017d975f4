site_name: kvae
docs_dir: build/pages # a copy of the repository, so that links to its code hold
site_dir: build/site
strict: true
use_directory_urls: false
theme:
  name: material
  font: false
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            show_root_heading: true
            show_source: false
            merge_init_into_class: true
            show_if_no_docstring: true
            heading_level: 3
            members: false
            docstring_options: {warnings: false}
nav:
  - README.md
  - Gallery:
      - docs/gallery/first-vae.md
      - docs/gallery/photographs.md
      - docs/gallery/autoencoder.md
      - docs/gallery/table.md
      - docs/gallery/series.md
      - docs/gallery/labels.md
      - docs/gallery/cells.md
      - docs/gallery/tokens.md
      - docs/gallery/factors.md
      - docs/gallery/signals.md
      - docs/gallery/deploying.md
      - docs/coming-from.md
  - Manual:
      - docs/mathematics.md
      - docs/samples.md
      - docs/latents.md
      - docs/parts.md
      - docs/make-it-your-own.md
      - docs/gaps-and-conditions.md
      - docs/few-labels.md
      - docs/photos.md
      - docs/drawing.md
      - docs/grid.md
      - docs/images.md
      - docs/tables.md
      - docs/series.md
      - docs/counts.md
      - docs/tokens.md
      - docs/factors.md
      - docs/signals.md
      - docs/commands.md
      - docs/export.md
      - docs/long-runs.md
      - docs/speed.md
  - Reference:
      - docs/api.md
      - docs/contributing.md
      - CHANGELOG.md
