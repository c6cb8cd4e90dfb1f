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
