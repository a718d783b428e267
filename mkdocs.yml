site_name: pairdata
theme:
  name: material
  font: false  # The site then needs no network.
  features: [content.code.copy, navigation.sections]
use_directory_urls: false  # So that it opens from a folder, with no server.
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences, toc: {permalink: true}]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: {warnings: false}  # Arguments that belong together share a line.
            docstring_section_style: list
            filters:  # Methods that one stage calls on another are no part of the API.
              - "!^_"
              - "!^(describe_.*|.*_to_batch|undo_on_batch|fetch_entry|images_in_item|is_known|map_pixels)$"
              - "!^(nearness|output_size|plan_pair|probe|samples_per_pixel|ties)$"
            heading_level: 3
            merge_init_into_class: true
            show_bases: false
            show_root_toc_entry: false
            show_source: false
nav:
  - Start: [index.md, tutorial.md, howto.md]
  - Data: [datasets.md, posed.md, photographs.md, video.md, storage.md, packs.md, audit.md]
  - Samples: [loader.md, multiview.md, transforms.md, viewer.md, device.md, scale.md]
  - Models: [training.md, trainers.md, evaluation.md, predictions.md, r2d2.md]
  - Reference: [api.md, glossary.md, limits.md, performance.md, extending.md, architecture.md]
