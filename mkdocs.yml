site_name: mlc
site_dir: build/site
theme:
  name: mkdocs
  highlightjs: false # it would be loaded from the network
  color_mode: auto

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - tutorial.md
  - Guides: [from-numba.md, from-jax.md, from-onnx-runtime.md]
  - Programs: [python.md, numpy.md, gradients.md, api.md, accuracy.md]
  - Models: [models.md, frameworks.md, mlir.md, operators.md]
  - Running: [commands.md, inspecting.md, performance.md, gpu.md, deployment.md, export.md, formats.md, limits.md]
  - The compiler: [architecture.md, glossary.md, dialects.md, extending.md, testing.md]
