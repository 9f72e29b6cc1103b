site_name: geonudge
theme: {name: readthedocs, highlightjs: false}
validation: {omitted_files: warn, anchors: warn, unrecognized_links: warn}
nav:
  - index.md
  - tutorial.md
  - trust.md
  - Tasks: [planning.md, inputs.md, tables.md, moves.md, yes-no.md, scale.md, python.md, solver.md, recipes.md]
  - Reference: [study.md, outputs.md, reference.md, conventions.md]
  - method.md
  - benchmarks.md
