site_name: fpsolve
use_directory_urls: false # so the built pages also open from a folder
theme:
  name: readthedocs
  highlightjs: false # it would be fetched from the network
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - Tutorial: tutorial.md
  - How to:
      - problem-files.md
      - callables.md
      - saving.md
      - sweeps.md
      - threads.md
      - figures.md
      - measures.md
      - equilibria.md
      - theorems.md
      - constants.md
      - sharp.md
      - conjectures.md
      - particles.md
      - chaos.md
      - kinetic.md
      - driven.md
      - diffusion.md
      - exits.md
      - local.md
      - mean-fields.md
      - populations.md
      - network.md
      - deep-network.md
      - gan.md
  - Look up:
      - reference.md
      - method.md
      - error-bars.md
      - limits.md
      - speed.md
      - map.md
      - recipes.md
