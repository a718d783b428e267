# Zensical builds the site from this file.
site_name: pairdata
theme:
  font: false  # The site then needs no network.
  features: [content.code.copy, navigation.sections]
extra_css: [assets/wrapping.css]
extra:
  polyfills: [assets/iframe-worker.js]  # For the search, when the site is opened from a folder.
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences, toc: {permalink: true, toc_depth: 3}]
plugins:
  - search
  - offline
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [tools/api_reference.py]
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              warnings: false  # pydoclint checks the docstrings.
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: false
            show_source: false
nav:
  - Start: [index.md, tutorial.md, howto.md]
  - Data: [datasets.md, own-data.md, posed.md, photographs.md, video.md, storage.md, packs.md, audit.md, formats.md]
  - Samples: [loader.md, multiview.md, transforms.md, viewer.md, device.md, scale.md]
  - Models: [training.md, trainers.md, evaluation.md, predictions.md, r2d2.md]
  - Reference: [api.md, glossary.md, limits.md, performance.md, extending.md, architecture.md]
