- id: cuvet-lint
  name: cuvet lint
  description: Finds defects in CUDA source. It needs cuvet on the PATH.
  entry: cuvet lint
  language: system
  files: (?i)\.cuh?$
  # One run, since it uses every core, and one file may check the launches of another.
  require_serial: true
