- id: convspec
  name: convspec
  description: Check the shapes of convolutional networks in YAML, JSON, ONNX and Keras files.
  entry: convspec check --skip-other
  language: python
  files: (?i)\.(ya?ml|json|onnx|keras|h5|hdf5)$
  # pre-commit hides a passing hook's output, and with it any warning.
  verbose: true
  # One process, so that the imports are paid for once.
  require_serial: true
- id: convspec-python
  name: convspec-python
  description: Check every model that is declared in Python, and the other networks too. It runs the project's code.
  entry: convspec check --run-code --skip-other
  # The project's own environment, which has its PyTorch and must have convspec.
  language: system
  # A change to any file that a model reads can break it. The cache answers for those that nothing touched.
  pass_filenames: false
  always_run: true
  verbose: true
