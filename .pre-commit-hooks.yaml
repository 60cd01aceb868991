- id: dryfit-scan
  name: dryfit scan
  description: Find the odd samples in a data set. Give its folders in `args`.
  entry: dryfit scan
  language: python
  pass_filenames: false
  always_run: true # the data is seldom in Git
- id: dryfit-check
  name: dryfit check
  description: Rehearse a training run. Give the script and its arguments in `args`.
  entry: dryfit check --quiet
  language: system # it needs the training environment, with dryfit installed there
  pass_filenames: false
  types_or: [python, jupyter, json, toml, yaml]
